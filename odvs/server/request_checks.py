"""Refusing requests that a route would partly ignore, or that the databases would take unalike."""

import json
import math
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from fastapi import Request
from fastapi.dependencies.models import Dependant

from odvs.server.problems import RefusedError

_DEEPEST = 64
_NOT_TEXT = "holds NUL, a lone surrogate or something else that is not UTF-8 text."


def check_address(path: bytes, query: bytes) -> None:
    if not _is_text(unquote_to_bytes(path + b"?" + query).decode(errors="surrogateescape")):
        raise RefusedError("invalid", f"The URL {_NOT_TEXT}")


def check_body(body: bytes, content_type: str) -> None:
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise RefusedError(
            "not_json", "The body is not marked as JSON.", "Send Content-Type: application/json."
        )
    too_deep = RefusedError("invalid", f"The body is nested more than {_DEEPEST} deep.")
    try:
        level = [json.loads(body)]
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise RefusedError("invalid", f"The body is not JSON: {error}.") from None
    except ValueError:
        raise RefusedError("invalid", "The body is not JSON in UTF-8.") from None
    for _ in range(_DEEPEST + 1):
        if not (level := [inner for value in level for inner in _within(value)]):
            return
    raise too_deep


def _within(value: object) -> list[object]:
    if isinstance(value, str) and not _is_text(value):
        raise RefusedError("invalid", f"The body {_NOT_TEXT}")
    if isinstance(value, float) and not math.isfinite(value):
        raise RefusedError(
            "invalid", "The body holds NaN or infinity, which JSON has not.", "Send it as text."
        )
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list) else []


def _is_text(text: str) -> bool:
    return "\0" not in text and text.encode(errors="ignore").decode() == text


async def refuse_unheeded(request: Request) -> None:
    """`?version=v1` must not answer with the head, nor an `If-Match` pass for a safeguard."""
    parts = list(_with_dependencies(request.scope["route"].dependant))
    known = sorted({field.alias for part in parts for field in part.query_params})
    # The unknown one is not quoted: it may be the tail of a password that holds an &.
    if request.query_params.keys() - known:
        raise RefusedError(
            "invalid",
            "The query has a parameter that this route does not take.",
            f"It takes {', '.join(known) or 'none'}.",
        )
    conditional = request.method != "GET" and request.headers.get("If-Match", "*") != "*"
    if conditional and not any(f.alias == "if-match" for p in parts for f in p.header_params):
        raise RefusedError(
            "invalid", "This route takes no If-Match.", "Nothing was changed. Send it without."
        )


def _with_dependencies(dependant: Dependant) -> Iterator[Dependant]:
    yield dependant
    for inner in dependant.dependencies:
        yield from _with_dependencies(inner)
