"""Runs the durability trials of tests/store at full size. A run stops at the first failed assertion.

python -m benchmarks.durability [--share 0.1]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.timing import print_table
from tests.store import durability_trials as trials


def run_trials(root, ratio):
    def create_scratch():
        return Path(tempfile.mkdtemp(dir=root))

    def scale(count):
        return max(1, round(count * ratio))

    yield "Random writes, each against a fresh build", trials.run_random_steps(create_scratch(), scale(2000))
    writes = [trials.Trial(create_scratch(), name) for name in trials.WRITES]
    yield "A power cut after every storage call", sum((write.run_power_cuts(scale(10)) for write in writes), Counter())
    yield "An error at every storage call", sum((write.run_errors() for write in writes), Counter())
    yield "A full disk at every write", sum((write.run_full_disk() for write in writes), Counter())
    yield "A flipped, truncated, zeroed or missing file", trials.run_damage(create_scratch(), scale(1000))
    yield "Readers racing a writer", trials.run_racing_readers(create_scratch(), scale(500))
    yield "A killed writer", trials.run_kills(create_scratch(), scale(200))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="the ratio of each trial's runs to perform")
    ratio = parser.parse_args().share
    with tempfile.TemporaryDirectory() as root:
        rows = (
            (name, outcomes.total(), ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
            for name, outcomes in run_trials(root, ratio)
        )
        print_table(["Trial", "Runs", "Outcomes"], rows)


if __name__ == "__main__":
    main()
