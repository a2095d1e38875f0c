"""The polynomial string hash. Collisions are easy to construct, so the index does not use it."""

from functools import reduce

from ir_engine.errors import UsageError
from ir_engine.util.validation import validate_integer


def polynomial_hash(text: str) -> int:
    """Return the code points of `text`, read as the digits of a base-31 number, modulo 2**32."""
    if not isinstance(text, str):
        raise UsageError(f"text must be a str, not {type(text).__name__}.")
    return reduce(lambda value, character: (31 * value + ord(character)) % 2**32, text, 0)


def bucket(text: str, buckets: int) -> int:
    """Return the bucket of `text`, from 0 to `buckets - 1`: its `polynomial_hash` modulo `buckets`."""
    return polynomial_hash(text) % validate_integer("buckets", buckets, 1)
