"""A model's pooling, prefixes and maximum length, from the files of Transformers and Sentence Transformers."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ir_engine.util.arrays import F32

_DEFAULT_MAX_LENGTH = 512
_MAX_STATED_LENGTH = 1 << 20  # Transformers writes 1e30 for an unknown length.
_E5_NAME = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)

# Each maps the token vectors of one text to its vector.
POOLING_FUNCTIONS: dict[str, Callable[[F32], Any]] = {
    "mean": lambda vectors: vectors.mean(axis=0),
    "mean_sqrt_len": lambda vectors: vectors.mean(axis=0),  # Equal after normalization.
    "max": lambda vectors: vectors.max(axis=0),
    "cls": lambda vectors: vectors[0],
    "lasttoken": lambda vectors: vectors[-1],
}


class ModelConfig(NamedTuple):
    pooling: str
    query_prefix: str
    passage_prefix: str
    max_length: int  # In tokens.
    has_dense_layer: bool  # After the pooling.


def read_model_config(directory: Path) -> ModelConfig:
    """Raises ValueError if a file is invalid."""

    def read_json(name: str) -> Any:
        try:
            return json.loads((directory / name).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise ValueError(f"{name} is not valid JSON: {error}") from None

    config = read_json("config.json")
    prompts = read_json("config_sentence_transformers.json").get("prompts") or {}
    if not any(prompts.values()) and _E5_NAME.search(config.get("_name_or_path", "")):
        prompts = {"query": "query: ", "passage": "passage: "}  # E5 states them only in its model card.
    lengths = (read_json("tokenizer_config.json").get("model_max_length"), config.get("max_position_embeddings"))
    max_length = read_json("sentence_bert_config.json").get("max_seq_length") or min(
        (int(length) for length in lengths if length and 0 < length < _MAX_STATED_LENGTH), default=_DEFAULT_MAX_LENGTH
    )
    return ModelConfig(
        pooling=_parse_pooling(read_json("1_Pooling/config.json")),
        query_prefix=prompts.get("query") or "",
        passage_prefix=next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), ""),
        max_length=max_length,
        has_dense_layer=any(module["type"].endswith(".Dense") for module in read_json("modules.json")),
    )


def _parse_pooling(config: dict[str, Any]) -> str:
    flags = [
        match[1] for key in config if config[key] and (match := re.fullmatch(r"pooling_mode_(.+?)(_tokens?)?", key))
    ]
    pooling = str(config.get("pooling_mode") or "+".join(flags) or "mean")
    if pooling not in POOLING_FUNCTIONS:
        raise ValueError(f"the pooling mode {pooling!r} of 1_Pooling/config.json is not supported")
    return pooling
