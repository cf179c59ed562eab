"""Rewording the library's messages for a form.

Errors and warnings name command-line flags. On a page, the labels of its inputs take their place.
"""

import json
import re
from collections.abc import Mapping

_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_PART = re.compile(
    # Users' text and whole commands stay as they are.
    rf"(?P<text>{_QUOTED})|(?P<command>\bodvs [a-z]+.*?(?=[.,]\s|\.$|$))"
    r"|(?P<verb>\b[Pp]ass )?(?P<flag>(?<![\w-])--[a-z]+(?:-[a-z]+)*)"
    rf"(?: (?P<value>{_QUOTED}|'.'|\d+(?:,\d\d\d)*|none\b|[a-z]+-?\d+(?:-\w+)*))?"
    r"|^The (?P<field>\w+)(?= is not valid)",
    re.MULTILINE,
)
_VERBS = {None: "", "pass ": "use ", "Pass ": "Use "}


def reword(message: str, labels: Mapping[str, str]) -> str:
    """Replace the flags, options and commands that a message names with a form's labels.

    `labels` maps a flag, an option's name in Python or a whole command to its label.
    """

    def replaced(part: re.Match[str]) -> str:
        if (label := labels.get(part["flag"] or part["field"] or part["command"])) is None:
            return part[0]
        value = f": {_as_typed(part['value'])}" if part["value"] else ""
        return f"{_VERBS[part['verb']]}“{label}{value}”"

    return _PART.sub(replaced, message)


def _as_typed(value: str) -> str:
    """Turn a flag's value into what one types into an input.

    Quotes are kept only around empty or blank text, which could not be seen without them.
    """
    if value.startswith("'"):
        return value[1:-1]
    if not value.startswith('"'):
        return value.replace(",", "")
    try:
        text: str = json.loads(value)
    except ValueError:
        return value
    return text if text.strip() else value


def unquoted(typed: str) -> str:
    """Read an input that is filled in as `reword` advises: `""` is empty, and `" "` a space."""
    return json.loads(typed) if re.fullmatch(r'"( |\\t)*"', typed) else typed
