"""JSON responses. The engine's result types define their shapes; only the web API's envelopes are defined here."""

from dataclasses import dataclass, fields
from typing import Any

import msgspec
from flask import Response
from pydantic import BaseModel, RootModel, create_model

from ir_engine import Group, Neighbour, Passage, ReportTotals, ResultsDict
from ir_engine.util.serialization import to_json_value


class ErrorDetail(BaseModel):
    status: int
    message: str


class ErrorResponse(BaseModel):
    error: ErrorDetail


class SearchResults(ResultsDict):
    suggestion: str | None
    facets: dict[str, dict[str, int]]


class DuplicateGroups(ReportTotals):
    group_count: int
    groups: list[Group]


@dataclass(frozen=True)
class Passages:
    query: str
    passages: list[Passage]


@dataclass(frozen=True)
class Suggestions:
    suggestion: str | None
    completions: list[str]


@dataclass(frozen=True)
class Neighbours:
    word: str
    space: str
    hash: str | None
    neighbours: list[Neighbour]


def describe_response(name: str, json_type: Any) -> dict[Any, Any]:
    """Return the OpenAPI `responses` of a route that returns `json_type`."""
    return {200: create_model(f"{name}Response", __base__=RootModel[json_type])}


def describe_fields(result_class: Any) -> Any:
    """Return the schema of a dataclass whose `to_dict` has the fields that its `repr` shows."""
    field_types: dict[str, Any] = {field.name: field.type for field in fields(result_class) if field.repr}
    return create_model(result_class.__name__, **field_types)


def make_json_response(result: Any, status: int = 200, *, is_plain: bool = False) -> Response:
    """`is_plain` skips the conversion, for a result that has only JSON values and plain dataclasses."""
    body = msgspec.json.encode(result if is_plain else to_json_value(result))
    return Response(body, status, content_type="application/json")
