"""Saying what is wrong with a declaration: in which file, and in which field."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

import odvs


class DeclarationError(odvs.InputError):
    def __init__(self, mistakes: Sequence[str]) -> None:
        super().__init__(
            "The declarations have mistakes:\n" + "\n".join(f"  {line}" for line in mistakes),
            "Correct the declarations, then reload the definitions.",
        )
        self.mistakes = list(mistakes)
        self.args = (self.mistakes,)


class FieldError(ValueError):
    """From a check of several fields, which pydantic would lay on none of them."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")


def in_one_line(error: odvs.OdvsError) -> str:
    return " ".join(str(error).split())


def describe(error: ValidationError, models: Mapping[str, type[BaseModel]]) -> list[str]:
    """`models` has the model of each field that holds fields, and the whole one's under ''."""
    return [_describe(problem, models) for problem in error.errors()]


def _describe(problem: Any, models: Mapping[str, type[BaseModel]]) -> str:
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
