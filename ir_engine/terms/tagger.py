"""Part-of-speech tagging with spaCy."""

from functools import cache
from importlib.util import find_spec
from itertools import accumulate, batched, chain, pairwise
from pathlib import Path
from typing import Any

from ir_engine.analysis.languages import AUTO_LANGUAGE, LANGUAGE_CODES
from ir_engine.errors import UsageError
from ir_engine.terms import download

_EXCLUDED_COMPONENTS = ["parser", "ner", "lemmatizer", "trainable_lemmatizer", "senter", "tokenizer"]
_NO_TOKENIZER = "ir_engine.no_tokenizer"
_TEXTS_PER_BATCH = 200

_UNIVERSAL_TAGS = {"ADJ": "A", "NOUN": "N", "PROPN": "N", "ADP": "P"}
_PENN_TAGS = {"JJ": "A", "JJR": "A", "JJS": "A", "NN": "N", "NNS": "N", "NNP": "N", "NNPS": "N", "IN": "P", "TO": "P"}


class Tagger:
    """A spaCy pipeline, reduced to the components that assign parts of speech.

    Attributes:
        language: The model's two-letter language code.
    """

    def __init__(self, model: str | Path) -> None:
        import spacy
        from thinc.api import NumpyOps

        # The input is already tokenized, and building spaCy's tokenizer would take half of the loading time.
        spacy.registry.tokenizers.register(_NO_TOKENIZER, func=lambda: lambda nlp: None)
        nlp: Any = spacy.load(
            model, exclude=_EXCLUDED_COMPONENTS, config={"nlp.tokenizer": {"@tokenizers": _NO_TOKENIZER}}
        )
        if not {"tagger", "morphologizer", "attribute_ruler"} & set(nlp.pipe_names):
            raise ValueError("it has no component that tags parts of speech")
        self._has_penn_tags = nlp.has_pipe("tagger") and _PENN_TAGS.keys() <= set(nlp.get_pipe("tagger").labels)
        if self._has_penn_tags and nlp.has_pipe("attribute_ruler"):
            nlp.disable_pipe("attribute_ruler")  # It only maps them to universal tags, and costs as much as tagging.
        for _, component in nlp.pipeline:
            for layer in component.model.walk() if hasattr(component, "model") else ():
                if isinstance(layer.ops, NumpyOps):
                    layer.ops = NumpyOps(use_blis=False)  # numpy's BLAS is faster than BLIS.
        self._nlp = nlp
        self.language: str = nlp.lang

    def tag_texts(self, texts: list[list[str]]) -> list[str]:
        """Return a string for each text, with one character for each token: A(djective), N(oun), P(reposition) or -."""
        from spacy.tokens import Doc

        # Texts are concatenated, since spaCy pads each document with more tokens than a text has.
        documents = (
            Doc(self._nlp.vocab, words=list(chain.from_iterable(batch)))
            for batch in batched(texts, _TEXTS_PER_BATCH, strict=False)
        )
        tags = "".join(
            _PENN_TAGS.get(token.tag_, "-") if self._has_penn_tags else _UNIVERSAL_TAGS.get(token.pos_, "-")
            for document in self._nlp.pipe(documents, batch_size=1)
            for token in document
        )
        return [tags[start:stop] for start, stop in pairwise(accumulate(map(len, texts), initial=0))]


def load_tagger(language: str, model: str | None) -> Tagger | str:
    """Return the tagger for `language`, or a warning that explains its absence. Only an explicit `model` can raise."""
    if model:
        return _load_custom_tagger(model, language)
    if language == "english":
        return _load_english_tagger()
    return (
        f"Phrases are filtered by stopwords only, since no tagger is configured for {language!r}. "
        "To filter by part of speech, give a spaCy model with --spacy-model."
    )


@cache
def _load_custom_tagger(model: str, language: str) -> Tagger:
    try:
        tagger = Tagger(model)
    except Exception as error:  # Loading runs the model's configuration, which can raise anything.
        raise UsageError(
            f"The spaCy model {model!r} cannot be loaded: {_summarize_error(error)}. "
            "Give --spacy-model the name of an installed model, or the directory that contains its config.cfg."
        ) from None
    if language != AUTO_LANGUAGE and tagger.language != LANGUAGE_CODES.get(language):
        raise UsageError(
            f"The spaCy model {model!r} is for the language {tagger.language!r}, "
            f"but the index is for {language}. Give a model for that language, or change --language."
        )
    return tagger


@cache
def _load_english_tagger() -> Tagger | str:
    """A failure is cached too, so that a process waits for the download timeout only once."""
    try:
        return Tagger(download.MODEL if find_spec(download.MODEL) else download.fetch_model())
    except Exception as error:  # rattler's errors have no common base class.
        return (
            f"Phrases are filtered by stopwords only, since the spaCy model {download.MODEL} is not "
            f"available ({_summarize_error(error)}). Install it, or give its directory with --spacy-model."
        )


def _summarize_error(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
