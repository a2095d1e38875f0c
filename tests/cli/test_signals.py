import signal
import subprocess
import sys

import pytest

from ir_engine import find_duplicates

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")

# Runs the command line, and raises a signal in it before each call of one function.
SCRIPT = """
import pkgutil, signal, sys
from ir_engine.cli import main
owner, name, signal_number = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
function = getattr(owner, name)
def signal_and_call(*arguments, **options):
    signal.raise_signal(signal_number)
    return function(*arguments, **options)
setattr(owner, name, signal_and_call)
main()
"""
AFTER_READING = ("ir_engine.dedup.pipeline", "gather_members")
WHILE_WRITING = ("ir_engine.util.filesystem", "sync_path")


def run_dedup(directory, hook, signal_number, prefix=()):
    (directory / "scratch").mkdir()
    (directory / "in.jsonl").write_text('{"text": "red kite"}\n' * 2)
    arguments = ["dedup", "in.jsonl", "--scratch", "scratch", "--clean", "out.jsonl"]
    command = [*prefix, sys.executable, "-c", SCRIPT, *hook, str(int(signal_number)), *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize(("hook", "name"), [(AFTER_READING, "SIGTERM"), (WHILE_WRITING, "SIGHUP")])
def test_a_termination_signal_removes_scratch_files_and_partial_outputs(tmp_path, hook, name):
    result = run_dedup(tmp_path, hook, signal.Signals[name])
    messages = [line for line in result.stderr.strip().splitlines() if not line.startswith("Compiling kernels")]
    assert (result.returncode, messages) == (128 + signal.Signals[name], [f"Terminated by {name}."])
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in.jsonl", "scratch"]


def test_sighup_stays_ignored_under_nohup(tmp_path):
    assert run_dedup(tmp_path, WHILE_WRITING, signal.SIGHUP, ["nohup"]).returncode == 0
    assert (tmp_path / "out.jsonl").exists()


def test_serve_stops_cleanly_on_sigterm(build):
    index = build(["red kite"], themes=0, phrases=False)
    hook = ["waitress.wasyncore", "loop", str(int(signal.SIGTERM))]
    command = [sys.executable, "-c", SCRIPT, *hook, "serve", "-i", str(index.path), "--port", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0
    assert result.stderr.splitlines()[-1].startswith("Serving on")


def test_the_library_installs_no_handler_and_cleans_up_when_its_caller_exits(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)

    def generate_records():
        yield from ({"text": f"record {index} " * 100} for index in range(3000))
        assert signal.getsignal(signal.SIGTERM) == handler
        assert list(tmp_path.iterdir())
        raise SystemExit(143)

    with pytest.raises(SystemExit):
        find_duplicates(generate_records(), scratch=tmp_path)
    assert not list(tmp_path.iterdir())
