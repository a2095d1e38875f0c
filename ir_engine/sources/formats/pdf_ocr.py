"""Reading a scanned PDF page with the `tesseract` program."""

import os
import shutil
import subprocess
from functools import cache
from math import sqrt
from typing import Any

from ir_engine.sources.formats.pdf_page import Line
from ir_engine.sources.records import ExtractionError
from ir_engine.sources.worker_process import extend_timeout

PAGE_TIMEOUT_SECONDS = 180.0
_POINTS_PER_INCH, _DOTS_PER_INCH = 72, 300
_MAX_PIXELS, _MAX_SIDE_PIXELS = 36_000_000, 30_000  # Tesseract refuses a side of over 32,767 pixels.
_MAX_LANGUAGES = 4  # Each language slows recognition, and some packages install over a hundred.
_LINE_LEVEL, _WORD_LEVEL = "4", "5"  # The first column of Tesseract's TSV output.


class OcrError(Exception):
    """Tesseract failed on one page. The message is the cause."""


def find_tesseract() -> str:
    """Return the path of the `tesseract` program, or raise `ExtractionError`."""
    if path := shutil.which("tesseract"):
        return path
    raise ExtractionError("--ocr needs the program tesseract, which is not on PATH; install Tesseract (tesseract-ocr)")


def recognize_lines(page: Any) -> list[Line]:
    """Render `page` and return the lines that Tesseract reads in it."""
    program = find_tesseract()
    extend_timeout(PAGE_TIMEOUT_SECONDS)
    width, height = page.get_size()
    scale = min(
        _DOTS_PER_INCH / _POINTS_PER_INCH, sqrt(_MAX_PIXELS / (width * height)), _MAX_SIDE_PIXELS / max(width, height)
    )
    bitmap = page.render(scale=scale, grayscale=True)
    image = b"P5 %d %d 255\n" % (bitmap.width, bitmap.height) + bitmap.to_numpy().tobytes()
    # Page segmentation mode 1 also detects a page that was scanned sideways or upside down.
    options = ["--psm", "1", "--dpi", str(round(scale * _POINTS_PER_INCH)), "-c", "tessedit_create_tsv=1"]
    lines: list[Line] = []
    for row in _run_tesseract([program, "stdin", "stdout", "-l", _select_languages(program), *options], image):
        level, *_, top, _, box_height, _, word = row.split("\t")
        if level == _LINE_LEVEL:
            lines.append(Line("", int(top) / scale, (int(top) + int(box_height)) / scale))
        elif level == _WORD_LEVEL:
            lines[-1].text = f"{lines[-1].text} {word}".strip()
    return [line for line in lines if line.text]


@cache
def _select_languages(program: str) -> str:
    """Return the installed languages, or English if there are more than _MAX_LANGUAGES."""
    languages = [name for name in _run_tesseract([program, "--list-langs"])[1:] if name not in ("osd", "equ", "snum")]
    return "+".join(languages) if 0 < len(languages) <= _MAX_LANGUAGES else "eng"


def _run_tesseract(command: list[str], image: bytes = b"") -> list[str]:
    """Return the lines of the standard output of `command`."""
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}  # There is already one worker process for each core.
    try:
        process = subprocess.run(
            command, input=image, capture_output=True, env=environment, timeout=PAGE_TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise OcrError(f"tesseract took over {PAGE_TIMEOUT_SECONDS:.0f} seconds") from None
    except OSError as error:
        raise OcrError(f"tesseract did not start: {error.strerror}") from None
    if process.returncode:
        message = " ".join(process.stderr.decode(errors="replace").split())
        raise OcrError(f"tesseract exited with status {process.returncode}: {message:.200}")
    return [line.decode(errors="replace") for line in process.stdout.splitlines()]
