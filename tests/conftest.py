import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

from ir_engine import Index

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


os.environ.pop("IR_ENGINE_INDEX", None)  # Otherwise commands under test would write to the developer's index.


@pytest.fixture
def build(tmp_path):
    """Return a function that builds an index from strings (ids a, b, c...) or any source.

    Each index must pass the checker after the test.
    """
    indexes = []
    counter = itertools.count()

    def build(source, **options):
        if isinstance(source, list) and all(isinstance(text, str) for text in source):
            source = [
                {"id": chr(97 + index) if index < 26 else f"z{index}", "text": text}
                for index, text in enumerate(source)
            ]
        indexes.append(Index.build(tmp_path / f"index{next(counter)}", source, **options))
        return indexes[-1]

    yield build
    for index in indexes:
        index.check()
