"""The lowest bit of a term hash says whether the term is a stopword. Python may pass arrays to these functions."""

from typing import Any

import numpy as np

from ir_engine.jit.decorators import inline_function


@inline_function
def is_stopword(term_hash: Any) -> Any:
    return np.uint64(term_hash) & np.uint64(1) != 0


@inline_function
def set_stopword_flag(term_hash: Any) -> Any:
    return term_hash | np.uint64(1)


@inline_function
def clear_stopword_flag(term_hash: Any) -> Any:
    return term_hash & ~np.uint64(1)
