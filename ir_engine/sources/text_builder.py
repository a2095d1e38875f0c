"""Assembling a document's text and its blocks together."""

from ir_engine.document.structure import Block, BlockKind


class TextBuilder:
    """Joins blocks with blank lines, and consecutive table rows with line feeds."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._pieces: list[str] = []
        self._length = 0

    def add_block(
        self,
        text: str,
        kind: BlockKind = "paragraph",
        *,
        line: int = 0,
        page: int = 0,
        level: int = 0,
        anchor: str = "",
        label: str = "",
    ) -> None:
        """Append `text` unless it is blank. A `level` makes it a heading. The other arguments are `Block`'s."""
        if not text or text.isspace():
            return
        if self._pieces and not self._pieces[-1].endswith("\f"):
            self._append_text("\n" if kind == self.blocks[-1].kind == "row" else "\n\n")
        heading = " ".join(text.split()) if level else ""
        self.blocks.append(Block(self._length, "heading" if level else kind, line, page, level, heading, anchor, label))
        self._append_text(text)

    def add_page_break(self) -> None:
        self._append_text("\f")

    def _append_text(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)

    def build_text(self) -> str:
        return "".join(self._pieces)
