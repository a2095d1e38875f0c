"""What each optimization in `ir_engine.jit.cache` saves, measured by disabling it in a child process.

Usage: python -m benchmarks.compilation [VARIANT...] [--cold-rounds N] [--warm-rounds N]

The first run indexes and searches a tiny corpus with an empty kernel cache. The warm start opens and searches that
index in a new process. A ratio above 1 means that the variant is slower than the product. The variant `plain` disables
all optimizations: it is `njit(cache=True)` plus the fingerprint and the checksums, which exist for correctness.
"""

import argparse
import json
import random
import shutil
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.timing import format_duration, measure_best_times, measure_process, print_table

OPTIMIZATIONS = ("light_load", "link_only", "unliteral", "pause_gc", "no_cfunc_wrapper", "no_cpython_wrapper", "no_nrt")
VARIANTS = {name: [name] for name in OPTIMIZATIONS} | {"plain": list(OPTIMIZATIONS)}

CHILD_PROGRAM = """
import logging, os
os.environ["NUMBA_CACHE_DIR"] = {cache_directory!r}
logging.disable(logging.WARNING)
from benchmarks.compilation import disable_optimization
for name in {disabled!r}:
    disable_optimization(name)
from ir_engine import Index
assert Index.{open_index}.search("w1 w2")[0].snippet
"""


def disable_optimization(name, set_attribute=setattr):
    """Restore numba's default in place of one optimization. Call this before any kernel is defined."""
    from ir_engine.jit import cache

    match name:
        case "light_load":
            set_attribute(cache._KernelCache, "load_overload", cache.FunctionCache.load_overload)
        case "link_only":
            set_attribute(cache, "_LinkOnlyCompiler", cache.Compiler)
        case "unliteral":
            set_attribute(cache._InternalDispatcher, "get_call_template", cache.CPUDispatcher.get_call_template)
        case "pause_gc":
            set_attribute(cache, "_pause_gc", nullcontext)
        case "no_cfunc_wrapper":
            set_attribute(cache, "_OPTIONS", cache._OPTIONS | {"no_cfunc_wrapper": False})
        case "no_cpython_wrapper":
            set_attribute(cache, "_INTERNAL_OPTIONS", cache._INTERNAL_OPTIONS | {"no_cpython_wrapper": False})
        case "no_nrt":
            set_attribute(cache, "_INTERNAL_OPTIONS", cache._INTERNAL_OPTIONS | {"_nrt": True})
        case _:
            raise ValueError(f"name must be one of {', '.join(OPTIMIZATIONS)}, not {name!r}.")


def write_corpus(path):
    rng = random.Random(0)
    texts = (" ".join(f"w{int(100 * rng.random() ** 2)}" for _ in range(30)) for _ in range(100))
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def run_child(directory, disabled, open_index):
    measure_process(
        CHILD_PROGRAM.format(cache_directory=str(directory / "cache"), disabled=disabled, open_index=open_index)
    )


def run_cold(directory, disabled, corpus):
    shutil.rmtree(directory, ignore_errors=True)
    # Without a language, phrases are found but no spaCy model is loaded.
    run_child(directory, disabled, f"build({str(directory / 'index')!r}, {str(corpus)!r}, language='none')")


def run_warm(directory, disabled):
    run_child(directory, disabled, f"open({str(directory / 'index')!r})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variants", nargs="*", choices=VARIANTS, help="the optimizations to disable (default: each)")
    parser.add_argument("--cold-rounds", type=int, default=2)
    parser.add_argument("--warm-rounds", type=int, default=10)
    options = parser.parse_args()
    variants = {"none": []} | {name: VARIANTS[name] for name in options.variants or VARIANTS}
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus.jsonl")
        write_corpus(corpus)
        cold_runs = {name: partial(run_cold, Path(scratch, name), variants[name], corpus) for name in variants}
        warm_runs = {name: partial(run_warm, Path(scratch, name), variants[name]) for name in variants}
        columns = measure_best_times(cold_runs, options.cold_rounds), measure_best_times(warm_runs, options.warm_rounds)
    print_table(
        ["Disabled", "First run", "Warm start"],
        (
            [name, *(f"{times[name] / times['none']:.2f}x ({format_duration(times[name])})" for times in columns)]
            for name in variants
        ),
    )


if __name__ == "__main__":
    main()
