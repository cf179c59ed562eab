"""Saying what is wrong with a declaration: in which file, and in which field."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

import odvs


class DeclarationError(odvs.InputError):
    """One or more declarations are wrong. `mistakes` has a line for each mistake."""

    def __init__(self, mistakes: Sequence[str]) -> None:
        super().__init__(
            "The declarations have mistakes:\n" + "\n".join(f"  {line}" for line in mistakes),
            "Correct the declarations, then reload the definitions.",
        )
        self.mistakes = list(mistakes)
        self.args = (self.mistakes,)


class FieldError(ValueError):
    """A mistake that a check of several fields lays on one of them, which pydantic would not do."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")


def in_one_line(error: odvs.OdvsError) -> str:
    """Return an error's cause and remedy as one line."""
    return " ".join(str(error).split())


def describe(error: ValidationError, models: Mapping[str, type[BaseModel]]) -> list[str]:
    """Word each of pydantic's complaints about a declaration as a line that names its field.

    `models` has the model of each field that holds fields, and the declaration's own under ''.
    """
    return [_describe(problem, models) for problem in error.errors()]


def _describe(problem: Any, models: Mapping[str, type[BaseModel]]) -> str:
    """Word one of pydantic's complaints, with a suggestion for an unknown field."""
    place = problem["loc"]
    field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in place).lstrip(".")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        needed = (n for n, f in models[place[0]].model_fields.items() if f.is_required())
        message = f"it must be a mapping with {' and '.join(needed)}"
    elif problem["type"] == "extra_forbidden":
        known = list(models[place[0] if len(place) > 1 else ""].model_fields)
        close = difflib.get_close_matches(place[-1], known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The fields are {', '.join(known)}."
        message = f"unknown field. {hint}"
    return f"{field}: {message}" if field else message
