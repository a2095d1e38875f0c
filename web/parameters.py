"""The parameters of each route, with their limits."""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Annotated, Any, Literal, Self, get_origin, get_type_hints

from flask import current_app, request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from werkzeug.exceptions import BadRequest

from ir_engine import MAX_QUERY_LENGTH, Index, NotFoundError

from .access import is_api_request

MAX_BODY_BYTES = 2_000_000
MAX_RESULT_COUNT = 1000
MAX_OFFSET = 10_000
MIN_THRESHOLD = 0.5  # Below it, LSH prunes too few candidates, and a report can take very long.

Text = Annotated[str, Field(max_length=MAX_QUERY_LENGTH)]
OptionalText = Annotated[Text | None, AfterValidator(lambda text: text or None)]  # Forms submit blank fields too.
Count = Annotated[int, Field(ge=0, le=MAX_RESULT_COUNT, description="How many to return.")]
Offset = Annotated[int, Field(ge=0, le=MAX_OFFSET, description="How many to skip.")]
Syntax = Annotated[bool | None, Field(description="Always, or never, parse operators.")]
Threshold = Annotated[float, Field(ge=MIN_THRESHOLD, le=1, description="The minimum similarity of a copy.")]


def reject_unknown_parameters() -> None:
    """Raise BadRequest if an API request has a parameter that its route lacks. Pages ignore such parameters."""
    if not is_api_request() or request.endpoint is None or request.method == "OPTIONS":
        return
    query_names, body_names = _list_parameter_names(current_app.view_functions[request.endpoint])
    query_keys = [name for name in request.args if name != "token"]
    if body_names and query_keys:
        raise BadRequest(
            f"A POST takes its parameters in the JSON body, but the URL has {query_keys[0][:80]!r}. "
            f"Valid parameters: {', '.join(body_names)}."
        )
    _validate_names(query_keys, query_names)
    if body_names and isinstance(body := request.get_json(silent=True), dict):
        _validate_names(body, body_names)


@cache
def _list_parameter_names(view_function: Callable[..., Any]) -> tuple[Collection[str], Collection[str]]:
    """Return the names that a route accepts in the query string, and those in the body."""
    models = get_type_hints(view_function)
    return models.get("query", Parameters).model_fields, models.get("body", Parameters).model_fields


def _validate_names(names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise BadRequest(f"Unknown parameter {name[:80]!r}. Valid parameters: {', '.join(valid_names) or 'none'}.")


class Parameters(BaseModel):
    # Not extra="forbid": pages share these models, and `token` is valid on every route.
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})

    @classmethod
    @cache
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:  # type: ignore[override]
        """Cached, because flask-openapi calls it for every request and it takes longer than a search."""
        return super().model_json_schema(*args, **kwargs)

    @classmethod
    def parse_request(cls) -> Self:
        """Parse a page's parameters from the query string or the form."""
        values = request.values
        lists = {name for name, field in cls.model_fields.items() if get_origin(field.annotation) is list}
        return cls.model_validate({name: values.getlist(name) if name in lists else values[name] for name in values})


class FilteredQuery(Parameters):
    q: Text = Field("", description="The query.")
    where: list[str] = Field([], max_length=100, description="Filters: `field:value` or `field:[a TO b]`.")
    syntax: Syntax = None

    def parse_filters(self, index: Index) -> dict[str, list[str]] | None:
        """Return `where` as the argument of `Index.search`."""
        filters: dict[str, list[str]] = {}
        for pair in self.where:
            # A field name may contain a colon, so the longest name that is a prefix wins.
            name = max((name for name in index.fields if pair.startswith(f"{name}:")), key=len, default=None)
            if name is None:
                field_names = ", ".join(index.fields) or "none"
                raise NotFoundError(f"where={pair[:80]!r} is not field:value. The index's fields: {field_names}.")
            filters.setdefault(name, []).append(pair[len(name) + 1 :])
        return filters or None


class Selection(FilteredQuery):
    """The parameters that select and order hits."""

    mode: Literal["hybrid", "keyword", "theme"] = "hybrid"
    sort: OptionalText = Field(None, description="A field to order by; `-field` for descending.")
    fold: bool = Field(False, description="Show copies as one hit.")
    cluster: int | None = Field(None, ge=0, description="Search only this cluster of `/api/clusters`.")
    theme: int | None = Field(None, ge=0, description="Search only the documents of this theme of `/api/themes`.")

    def get_search_options(self, index: Index) -> dict[str, Any]:
        """Return the keyword arguments of `Index.search`."""
        where = self.parse_filters(index)
        return self.model_dump(include={"mode", "sort", "fold", "syntax", "cluster", "theme"}) | {"where": where}


class Retrieve(FilteredQuery):
    k: Count = 10
    max_words: int | None = Field(None, ge=1, description="The maximum total number of words.")
    min_confidence: float = Field(0, ge=0, le=1, description="Omit passages with a lower confidence.")


class Search(Selection):
    k: Count = 10
    offset: Offset = 0
    explain: bool = Field(False, description="Split each score into its components.")
    facet: list[str] = Field([], max_length=20, description="Fields by which to count the matches.")


class Export(Selection):
    format: Literal["jsonl", "csv"] = "jsonl"
    include_copies: bool = Field(False, description="With `fold`, give each copy a row after its hit.")


class Suggest(Parameters):
    q: Text = Field("", description="The text typed so far.")
    k: int = Field(8, ge=0, le=100)
    syntax: Syntax = None


class DocumentId(Parameters):
    id: str = Field(description="A document's id.")


class DocumentPage(DocumentId):
    q: Text = ""
    syntax: Syntax = None
    mode: Literal["hybrid", "keyword", "theme"] = "hybrid"
    # The position to open. The first that is given applies.
    page: Annotated[int | None, BeforeValidator(lambda value: value or None)] = None  # A form may submit it blank.
    at: int | None = Field(None, ge=0)  # A character offset.
    match: int | None = Field(None, ge=0, le=2**62)  # A character offset, whose passage opens at its best match.
    part: int | None = Field(None, ge=1, le=1_000_000)
    related: bool = False  # Whether to show the themes, phrases and similar documents of a very long document too.


class Similar(DocumentId):
    k: Count = 10


class Compare(DocumentId):
    q: OptionalText = Field(None, description="A query or any text.")
    other: OptionalText = Field(None, description="The id of a document, instead of `q`.")

    @model_validator(mode="after")
    def _validate_first_side(self) -> Self:
        if (self.q is None) == (self.other is None):
            raise ValueError("Give either a text as q or a second document's id as other")
        return self


class Themes(Parameters):
    id: OptionalText = Field(None, description="Return only the themes of this document.")


class Clusters(Parameters):
    q: OptionalText = Field(None, description="Cluster this query's hits, not the whole index.")


class MapPage(Parameters):
    cluster: int | None = Field(None, ge=0)


class Phrases(Parameters):
    q: str = Field("", max_length=200, description="Return only the phrases that contain each of these words.")
    k: Count = 50
    sort: Literal["llr", "pmi", "count"] = "llr"


class PhrasesPage(Phrases):
    k: int = Field(50, ge=1, le=MAX_RESULT_COUNT)
    offset: Offset = 0


class Word(Parameters):
    word: str = Field("", max_length=200)


class Neighbours(Word):
    k: Count = 10


class Duplicates(Parameters):
    threshold: Threshold = 0.8
    k: Count = Field(100, description="How many groups to return: those with variants first, then the largest.")
    offset: int = Field(0, ge=0, le=100_000_000)


class Report(Parameters):
    threshold: Threshold = 0.8
    format: Literal["html", "csv", "json"] = "html"
