"""The kernel cache and each compilation optimization, on small kernels in a temporary package with an empty cache."""

import errno
import gc
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.errors import TypingError

from benchmarks.compilation import disable_optimization
from ir_engine.jit import cache, fingerprint

SOURCES = {
    "__init__.py": "",
    "base.py": "BASE = 10\n",
    "derived.py": "from .base import BASE\n\nSCALE = 2 * BASE\n",
    "offsets.py": "OFFSET = 1\n",
    "limits.py": "LIMIT = 1000\n",
    "unrelated.py": "VALUE = 1\n",
    "kernels.py": """
import sample_package.limits as limits
from ir_engine.jit.decorators import kernel
from sample_package import (  # A comment.
    offsets,
)
from sample_package.derived import SCALE


@kernel
def scale_value(value):
    return value * SCALE + offsets.OFFSET + limits.LIMIT


@kernel
def call_kernel(value):
    return scale_value(value)


@kernel
def call_invalid_kernel(value):
    return scale_value("text")
""",
    "arrays.py": """
from ir_engine.jit.decorators import inline_function, internal_function, kernel


@inline_function
def double_value(value):
    return 2 * value


@internal_function
def get_doubled(values, index):
    return double_value(values[index])


@kernel
def sum_doubled(values):
    return get_doubled(values, 0) + get_doubled(values, 1)
""",
}
EXPECTED = 1061


def import_kernels(module_name="kernels"):
    """Import the package afresh, as a new process would."""
    for name in [name for name in sys.modules if name.startswith("sample_package")]:
        del sys.modules[name]
    for function in (fingerprint._find_source, fingerprint._scan_module, fingerprint.compute_fingerprint):
        function.cache_clear()
    importlib.invalidate_caches()
    return importlib.import_module(f"sample_package.{module_name}")


def run_kernel():
    """Return the kernel's result, and whether it was loaded from the cache."""
    function = import_kernels().scale_value
    return function(3), bool(function.stats.cache_hits)


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    directory = tmp_path / "sample_package"
    directory.mkdir()
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return directory


def flip_bit(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "first bit": lambda content: flip_bit(content, 0),
    "middle bit": lambda content: flip_bit(content, len(content) // 2),
    "last bit": lambda content: flip_bit(content, len(content) - 1),
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_corrupt_file_is_a_cache_miss_and_is_repaired(tmp_path, suffix, corruption):
    assert run_kernel() == (EXPECTED, False)
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(EXPECTED, False), (EXPECTED, True)]


def test_the_code_of_another_signature_is_not_loaded(tmp_path):
    function = import_kernels().scale_value
    function(3)
    [integer_path] = tmp_path.rglob("*.nbc")
    function(0.5)
    [float_path] = set(tmp_path.rglob("*.nbc")) - {integer_path}
    shutil.copy(float_path, integer_path)
    assert run_kernel() == (EXPECTED, False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_can_be_neither_read_nor_replaced_is_a_cache_miss(tmp_path, suffix):
    run_kernel()
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.unlink()
    path.mkdir()
    assert run_kernel() == (EXPECTED, False)


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_failed_save_is_logged_once_and_retried_by_the_next_run(tmp_path, monkeypatch, caplog, error_number):
    def raise_error(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    with monkeypatch.context() as patch:
        patch.setattr(cache._KernelCache, "has_logged_failure", False)
        patch.setattr(os, "replace", raise_error)
        assert [run_kernel(), run_kernel()] == [(EXPECTED, False)] * 2
    assert sum(os.strerror(error_number) in message for message in caplog.messages) == 1
    assert not any(map(Path.is_file, (tmp_path / "cache").rglob("*")))
    assert [run_kernel(), run_kernel()] == [(EXPECTED, False), (EXPECTED, True)]


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("base.py", "BASE = 20\n", (EXPECTED + 60, False)),
        ("offsets.py", "OFFSET = 2\n", (EXPECTED + 1, False)),
        ("limits.py", "LIMIT = 2000\n", (EXPECTED + 1000, False)),
        ("unrelated.py", "VALUE = 2\n", (EXPECTED, True)),
    ],
)
def test_the_cache_key_covers_imported_constants(package, name, source, expected):
    run_kernel()
    (package / name).write_text(source)
    assert run_kernel() == expected


def test_two_cpus_share_a_cache_without_loading_each_others_code(tmp_path):
    run_kernel()
    script = "from sample_package.kernels import scale_value as f; print(f(3), len(f.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    outputs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) for _ in range(2)]
    assert [list(map(int, output.split())) for output in outputs] == [[EXPECTED, 0], [EXPECTED, 1]]
    assert run_kernel() == (EXPECTED, True)


@pytest.mark.parametrize("was_enabled", [True, False])
def test_a_nested_compile_restores_the_garbage_collector(was_enabled):
    kernels = import_kernels()
    (gc.enable if was_enabled else gc.disable)()
    try:
        assert kernels.call_kernel(3) == EXPECTED
        assert gc.isenabled() == was_enabled
        with pytest.raises(TypingError):
            kernels.call_invalid_kernel(3)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def test_only_the_first_compilation_is_logged(caplog):
    cache._log_first_compilation.cache_clear()
    import_kernels().call_kernel(3)
    assert sum("Compiling kernels" in message for message in caplog.messages) == 1
    cache._log_first_compilation.cache_clear()
    caplog.clear()
    assert run_kernel() == (EXPECTED, True)
    assert not caplog.messages


def test_python_calls_an_inline_function_on_arrays_without_compiling():
    function = import_kernels("arrays").double_value
    assert function(np.array([3, 4])).tolist() == [6, 8]
    assert not function.signatures


@pytest.fixture(params=[True, False], ids=["enabled", "disabled"])
def is_enabled(request):
    """Each optimization is also tested disabled, which shows that the assertion detects it."""
    return request.param


@pytest.fixture
def compile_arrays(monkeypatch, is_enabled):
    """Return a function that compiles the `arrays` module with or without an optimization, and checks its result."""

    def compile_arrays(optimization):
        if not is_enabled:
            disable_optimization(optimization, monkeypatch.setattr)
        values = np.array([3, 4])
        reference_count = sys.getrefcount(values)
        compiled, cached = import_kernels("arrays"), import_kernels("arrays")
        assert compiled.sum_doubled(values) == cached.sum_doubled(values) == 14
        assert (len(compiled.sum_doubled.stats.cache_hits), len(cached.sum_doubled.stats.cache_hits)) == (0, 1)
        assert sys.getrefcount(values) == reference_count
        return compiled

    return compile_arrays


def record_calls(monkeypatch, owner, method_name, get_record):
    """Return a list that receives `get_record(self)` for each call of the method."""
    records, method = [], getattr(owner, method_name)

    def record_call(self, *arguments):
        records.append(get_record(self))
        return method(self, *arguments)

    monkeypatch.setattr(owner, method_name, record_call)
    return records


def get_compile_result(function):
    return next(iter(function.overloads.values()))


def test_light_load_does_not_import_the_compiler(tmp_path, is_enabled):
    run_kernel()
    script = f"""
import sys
sys.path.append({str(tmp_path)!r})
from benchmarks.compilation import disable_optimization
if not {is_enabled}:
    disable_optimization("light_load")
from sample_package.kernels import scale_value
print(scale_value(3), len(scale_value.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2], text=True)
    assert output == f"{EXPECTED} 1 {not is_enabled}\n"


def test_link_only_optimizes_an_internal_function_only_in_its_caller(compile_arrays, monkeypatch, is_enabled):
    optimized = record_calls(monkeypatch, JITCodeLibrary, "_optimize_final_module", lambda library: library.name)
    compile_arrays("link_only")
    assert any(name.startswith("sum_doubled") for name in optimized)
    assert ("get_doubled" not in optimized) == is_enabled


def test_unliteral_compiles_once_for_all_integer_constants(compile_arrays, is_enabled):
    assert len(compile_arrays("unliteral").get_doubled.signatures) == (1 if is_enabled else 2)


def test_pause_gc_disables_the_collector_during_compilation(compile_arrays, monkeypatch, is_enabled):
    gc_states = record_calls(monkeypatch, Compiler, "compile_extra", lambda compiler: gc.isenabled())
    compile_arrays("pause_gc")
    assert set(gc_states) == {not is_enabled}


def test_no_cfunc_wrapper_omits_the_c_entry_point(compile_arrays, is_enabled):
    result = get_compile_result(compile_arrays("no_cfunc_wrapper").sum_doubled)
    assert (result.fndesc.llvm_cfunc_wrapper_name not in result.library.get_llvm_str()) == is_enabled


def test_no_cpython_wrapper_omits_the_python_entry_point(compile_arrays, is_enabled):
    result = get_compile_result(compile_arrays("no_cpython_wrapper").get_doubled)
    assert (result.fndesc.llvm_cpython_wrapper_name not in result.library.get_llvm_str()) == is_enabled


def test_no_nrt_disables_reference_counting_in_internal_functions_only(compile_arrays, is_enabled):
    module = compile_arrays("no_nrt")
    assert get_compile_result(module.sum_doubled).target_context.enable_nrt
    assert get_compile_result(module.get_doubled).target_context.enable_nrt != is_enabled
