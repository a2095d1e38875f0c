"""Turns each error into an `ErrorResponse` under /api, and into a page elsewhere."""

import logging
from collections.abc import Callable

from flask import Response, render_template, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.http import HTTP_STATUS_CODES

from ir_engine.errors import IREngineError, NoIndexError, NotFoundError, StoreError

from .access import is_api_request
from .jobs import JobPending
from .parameters import MAX_BODY_BYTES
from .responses import ErrorDetail, ErrorResponse, make_json_response
from .site import site

_MESSAGE_BY_STATUS = {
    404: "There is nothing at this address.",
    413: f"The request body is limited to {MAX_BODY_BYTES:,} bytes. Send less text.",
}


def _make_error_response(status: int, message: str) -> Response:
    if is_api_request():
        return make_json_response(ErrorResponse(error=ErrorDetail(status=status, message=message)).model_dump(), status)
    return Response(render_template("error.html", heading=HTTP_STATUS_CODES[status], message=message), status)


def handle_validation_error(error: ValidationError) -> Response:
    detail = error.errors()[0]
    if detail["type"] == "model_type":
        return _make_error_response(400, "The body must be a valid JSON object, sent as application/json.")
    prefix = f"{detail['loc'][0]}: " if detail["loc"] else ""
    return _make_error_response(400, f"{prefix}{detail['msg'].removeprefix('Value error, ')}.")


def _handle_engine_error(error: IREngineError) -> Response:
    return _make_error_response(404 if isinstance(error, NotFoundError) else 400, site.redact_paths(error))


def _handle_store_error(error: StoreError) -> Response:
    logging.getLogger("ir_engine.web").error("%s", error)
    redacted_message = "The index cannot be read. The server's log has the cause."
    return _make_error_response(503, str(error) if site.access.is_local_request else redacted_message)


def _handle_missing_index(error: NoIndexError) -> Response:
    command = site.format_command("index SOURCE")
    if is_api_request():
        return _make_error_response(404, f"There is no index yet. Create one with: {command}")
    page = render_template("no_index.html", command=command, is_local=site.access.is_local_request)
    return Response(page, headers={"Refresh": "5"})


def _handle_http_error(error: HTTPException) -> Response:
    if isinstance(error, JobPending) and not is_api_request():
        return Response(render_template("pending.html"), 202, {"Refresh": "1"})
    status = error.code or 500
    response = _make_error_response(status, _MESSAGE_BY_STATUS.get(status, error.description or ""))
    response.headers.extend(pair for pair in error.get_headers(request.environ) if pair[0] != "Content-Type")
    return response


ERROR_HANDLERS: dict[type[Exception], Callable[..., Response]] = {
    ValidationError: handle_validation_error,
    IREngineError: _handle_engine_error,
    StoreError: _handle_store_error,
    NoIndexError: _handle_missing_index,
    HTTPException: _handle_http_error,
}
