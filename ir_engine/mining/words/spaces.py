"""The word spaces of an index. Each is built on first use and cached on the reader."""

import numpy as np

from ir_engine.errors import UsageError
from ir_engine.lsa.model import get_model
from ir_engine.lsa.tfidf import find_columns
from ir_engine.mining.words.ppmi import build_ppmi_space
from ir_engine.mining.words.random_indexing import RandomSpace, build_random_space
from ir_engine.mining.words.vocabulary import get_vocabulary
from ir_engine.mining.words.word_space import Neighbour, WordSpace
from ir_engine.search.query.variants import respell_text
from ir_engine.store.reader import IndexReader
from ir_engine.util.cache import cached_on_owner
from ir_engine.util.validation import validate_choice, validate_integer


def find_nearest_words(
    reader: IndexReader,
    word: str,
    k: int = 10,
    space: str = "ppmi",
    hash: str | None = None,
    dimensions: int | None = None,
) -> list[Neighbour]:
    get_vocabulary(reader).find_entries(respell_text(reader, word))  # Raises before the space is built.
    return get_word_space(reader, space, dimensions).nearest(word, k, hash)


# The build function, and the default and maximum number of dimensions.
_COUNT_SPACES = {"ppmi": (build_ppmi_space, 256, 1024), "random": (build_random_space, 1000, 4000)}


class LsaWordSpace(WordSpace):
    """The term vectors of the LSA model."""

    _NO_VECTOR_CAUSE = "has no vector in the lsa space. Use the ppmi space, or refit if the word is new."


def get_word_space(
    reader: IndexReader, space: str = "ppmi", dimensions: int | None = None, since: WordSpace | None = None
) -> WordSpace:
    """`since` is the random space of an earlier commit, which is then updated incrementally."""
    space = validate_choice("space", space, (*_COUNT_SPACES, "lsa"))
    if since is not None:
        if space != "random" or not isinstance(since, RandomSpace) or dimensions not in (None, since.dimensions):
            raise UsageError("Only a random space can be updated with `since`, and it keeps its dimensions.")
        return reader.cache.get_or_compute(
            (WordSpace, space, since.dimensions), lambda: since.build_updated_space(reader)
        )
    if space == "lsa":
        if dimensions is not None:
            raise UsageError("The lsa space has a dimension for each theme. Refit the index to change them.")
        return _get_lsa_space(reader)
    build_space, default, maximum = _COUNT_SPACES[space]
    dimensions = validate_integer("dimensions", default if dimensions is None else dimensions, 2, maximum)
    return reader.cache.get_or_compute((WordSpace, space, dimensions), lambda: build_space(reader, dimensions))


@cached_on_owner
def _get_lsa_space(reader: IndexReader) -> WordSpace:
    model, vocabulary = get_model(reader), get_vocabulary(reader)
    columns = find_columns(model.vectorizer, vocabulary.hashes[vocabulary.targets])
    is_fitted = columns >= 0
    # Undo the rotation, and scale each SVD axis by the square root of its singular value.
    transform = (model.rotation.T * np.sqrt(model.singular_values)).astype(np.float32)
    return LsaWordSpace(reader, vocabulary.targets[is_fitted], model.term_vectors[columns[is_fitted]] @ transform)
