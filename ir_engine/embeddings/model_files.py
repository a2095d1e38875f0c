"""Finding the files of an ONNX model, in a directory or on the Hugging Face hub."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ir_engine.errors import UsageError
from ir_engine.util import progress

TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILES = (
    "config.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "1_Pooling/config.json",
)
# In order of preference. Exports that are quantized for one instruction set are omitted, since an index is portable.
_ONNX_FILES = tuple(
    f"{directory}{stem}.onnx" for stem in ("model_quantized", "model", "model_optimized") for directory in ("onnx/", "")
)
_EXTERNAL_DATA_SUFFIXES = ("_data", ".data")


class ModelFiles(NamedTuple):
    name: str  # A hub name or an absolute path.
    revision: str  # The hub's commit, or "" for a directory.
    directory: Path
    onnx_file: str  # Relative to `directory`.

    def list_paths(self) -> list[Path]:
        """Return the existing files that determine the model's vectors."""
        return [path for name in _list_file_names(self.onnx_file) if (path := self.directory / name).is_file()]


def _list_file_names(onnx_file: str) -> list[str]:
    """The tokenizer is last, so a download is complete if the cache has it."""
    return [*CONFIG_FILES, *(onnx_file + suffix for suffix in _EXTERNAL_DATA_SUFFIXES), onnx_file, TOKENIZER_FILE]


def get_file_versions(files: ModelFiles) -> tuple[tuple[int, int], ...]:
    return tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, files.list_paths()))


def locate_model(name: str, revision: str = "", onnx_file: str = "") -> ModelFiles:
    """Return the files of a directory or a hub model. A cached `revision` needs no network access."""
    if Path(name).is_absolute():
        if not Path(name).is_dir():
            raise UsageError(f"The embedding model {name} is missing: there is no such directory.")
        return _inspect_directory(name, "", Path(name), onnx_file)
    if revision and (files := _find_cached_model(name, revision, onnx_file)):
        return files
    try:
        return _download_model(name, revision, onnx_file)
    except UsageError, ImportError:
        raise
    except Exception as error:  # The hub's client raises its own errors, and those of its HTTP library.
        if not revision and (files := _find_cached_model(name, "main", onnx_file)):
            return files
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UsageError(
            f"The embedding model {name} is not a directory, and cannot be downloaded from Hugging Face: {cause}"
        ) from None


def _select_onnx_file(name: str, available: Collection[str], requested: str) -> str:
    onnx_file = next((file for file in ([requested] if requested else _ONNX_FILES) if file in available), None)
    if onnx_file is None or TOKENIZER_FILE not in available:
        raise UsageError(
            f"The embedding model {name} has no {TOKENIZER_FILE if onnx_file else requested or 'onnx/model.onnx'}. "
            "Use an ONNX export, such as Xenova/all-MiniLM-L6-v2, or pass a callable in Python."
        )
    return onnx_file


def _inspect_directory(name: str, revision: str, directory: Path, onnx_file: str) -> ModelFiles:
    available = [file for file in (*_ONNX_FILES, TOKENIZER_FILE) if (directory / file).is_file()]
    return ModelFiles(name, revision, directory, _select_onnx_file(name, available, onnx_file))


def _find_cached_model(name: str, revision: str, onnx_file: str) -> ModelFiles | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # An invalid name, or an incomplete download.
        if isinstance(path := try_to_load_from_cache(name, TOKENIZER_FILE, revision=revision), str):
            return _inspect_directory(name, Path(path).parent.name, Path(path).parent, onnx_file)
    return None


def _download_model(name: str, revision: str, onnx_file: str) -> ModelFiles:
    from huggingface_hub import hf_hub_download, list_repo_files

    available = list_repo_files(name, revision=revision or None)
    onnx_file = _select_onnx_file(name, available, onnx_file)
    with progress.track_step(f"Downloading {name}"):
        paths = [
            hf_hub_download(name, file, revision=revision or None)
            for file in _list_file_names(onnx_file)
            if file in available
        ]
    directory = Path(paths[-1]).parent
    return ModelFiles(name, directory.name, directory, onnx_file)
