"""The state of the search page, and the changes that its controls make to it."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ir_engine import BlockingFilter, Index

from .parameters import Offset, Selection


class SearchPage(Selection):
    fold: bool = True
    k: int = Field(10, ge=1, le=100)
    offset: Offset = 0
    complete: bool = True  # Whether to complete an unfinished last word.
    # A cluster of the top hits, and the filters under which they were clustered. Later filters narrow that cluster.
    hit_cluster: int | None = Field(None, ge=0)
    hit_cluster_where: list[str] = Field([], max_length=100)
    # The search within one facet's values.
    facet_field: str = ""
    facet_text: str = Field("", max_length=200)
    # The form of a range, which is converted to an item of `where`.
    range_field: str = Field("", exclude=True)
    range_low: str = Field("", max_length=100, exclude=True)
    range_high: str = Field("", max_length=100, exclude=True)

    @model_validator(mode="after")
    def _apply_range_form(self) -> Self:
        if self.range_field:
            self.where = self.replace_range(self.range_field, self.range_low.strip(), self.range_high.strip())
        return self

    @property
    def has_filters(self) -> bool:
        return bool(self.where) or self.cluster is not None or self.theme is not None

    def get_filters(self, index: Index, within: list[str] | None) -> dict[str, Any]:
        """Return the keyword arguments of `Index.search` that determine its matches."""
        options = self.model_dump(include={"syntax", "cluster", "theme"})
        return options | {"where": self.parse_filters(index), "within": within}

    def remove_field(self, field: str | None) -> list[str]:
        """Return `where` without the filters on `field`."""
        return [pair for pair in self.where if not pair.startswith(f"{field}:")]

    def replace_range(self, field: str, low: str, high: str) -> list[str]:
        """Return `where` with one inclusive range as the filter on `field`, or with none if both bounds are empty."""
        return self.remove_field(field) + ([f"{field}:[{low or '*'} TO {high or '*'}]"] if low or high else [])

    def toggle_filter(self, pair: str) -> list[str]:
        """Return `where` with `pair` added, or removed if it is present."""
        return [other for other in self.where if other != pair] if pair in self.where else [*self.where, pair]

    def remove_parameter(self, name: str) -> Self:
        """Return the first page without the filter `name`. The clusters of the top hits depend on each of them."""
        changes: dict[str, Any] = {"hit_cluster": None, "hit_cluster_where": [], "offset": 0}
        return self.model_copy(update=changes if name == "within" else changes | {name: None})

    def remove_filter(self, blocking: BlockingFilter) -> Self:
        """Return the first page without a filter that leaves no match. A blank query becomes `*` if it must."""
        if blocking.parameter == "where":
            state = self.model_copy(update={"where": self.remove_field(blocking.field), "offset": 0})
        elif blocking.parameter == "query":
            state = self.remove_parameter("within").model_copy(update={"q": blocking.query})
        else:
            state = self.remove_parameter(blocking.parameter)
        return state if state.q.strip() or state.has_filters else state.model_copy(update={"q": "*", "syntax": None})


class ExportPage(SearchPage):
    format: Literal["jsonl", "csv"] = "jsonl"
