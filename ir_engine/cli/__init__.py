"""The command line. It calls only the public API, whose names `ir_engine` imports on first use."""

import atexit
import gc
import io
import sys


def main() -> None:
    # Imports allocate many objects and no garbage, so collecting early or at exit only slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from ir_engine.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal's encoding may lack some characters.
    app(prog_name="ir-engine")
