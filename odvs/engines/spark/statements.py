"""Enough of Spark SQL's grammar to split a script and find where it names tables.

sqlglot cannot read Iceberg's own statements, and takes a name in double quotes for a string.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|(?P<token>[rR]'[^']*'|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:``|[^`])*`"""
    r"|\w+|\S)",
    re.S,
)
_ENDS_FROM = {
    *("WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "SELECT", "SET", "WINDOW", "LATERAL"),
    *("SORT", "CLUSTER", "DISTRIBUTE", "VALUES"),
}
_CHANGES = {"INTO", "UPDATE", "OVERWRITE"}
_TIME_TRAVEL_WORDS = {"VERSION", "TIMESTAMP", "SYSTEM_VERSION", "SYSTEM_TIME"}

Use = Literal["read", "travel", "change", "create", "rename", "qualify"]

# By the word before TABLE. After any other, such as DESCRIBE, the table is read.
_USE_OF_TABLE: dict[str, Use] = {
    **dict.fromkeys(("CREATE", "REPLACE", "EXTERNAL"), "create"),
    **dict.fromkeys(("ALTER", "DROP", "TRUNCATE", *_CHANGES), "change"),
}


@dataclass(frozen=True)
class Token:
    """A word, string or symbol of SQL, with its place in the text."""

    text: str
    start: int
    stop: int

    @property
    def name(self) -> str | None:
        """The token as an identifier without its quotes, or None if it cannot be one."""
        if len(self.text) > 1 and self.text[0] in '`"':
            return self.text[1:-1].replace("``", "`") if self.text[0] == "`" else self.text[1:-1]
        return self.text if re.fullmatch(r"\w+", self.text) else None


def tokens(sql: str) -> list[Token]:
    """Split SQL into tokens, without its comments."""
    return [Token(found[0], *found.span()) for found in _TOKEN.finditer(sql) if found["token"]]


def statements(script: str) -> list[str]:
    """Split a script at its semicolons. One that starts with BEGIN stays whole."""
    found = tokens(script)
    if found and found[0].text.upper() == "BEGIN":
        return [script]
    ends = [token.start for token in found if token.text == ";"]
    parts = (script[a + 1 : b] for a, b in zip([-1, *ends], [*ends, len(script)], strict=True))
    return [part.strip() for part in parts if tokens(part)]


def markers(statement: str) -> list[Token]:
    """Find each `:name` that stands for a parameter.

    After a name, a colon leads a type or a path.
    """
    found = tokens(statement)
    return [
        Token(name.text, colon.start, name.stop)
        for before, colon, name in zip(found, found[1:], found[2:], strict=False)
        if colon.text == ":"
        and before.text != ":"
        and not (before.name and before.stop == colon.start)
    ]


def table_names(statement: str) -> Iterator[tuple[list[Token], Use]]:
    """Yield the parts of each table name in a statement, with what the statement does to it.

    Any other name before a dot is yielded too, with the use "qualify".
    """
    found = tokens(statement)
    words = ["", *(token.text.upper() for token in found), *[""] * 4]
    common = list(_common_tables(found, words))
    # For each open bracket: whether it holds a query, and whether that has come to its FROM.
    depths = [[True, False]]
    for at, token in enumerate(found, 1):
        before, word, depth = words[at - 1], words[at], depths[-1]
        if token.name is not None and before != ".":
            last = at
            while words[last + 1] == "." and words[last + 2] and found[last + 1].name is not None:
                last += 2
            use = _use(words, at, *depth)
            if use == "read" and _is_time_travel(words[last + 1 : last + 5]):
                use = "travel"
            hidden = any(name == token.name.upper() and at in scope for name, scope in common)
            if use and not (use == "read" and last == at and hidden):
                yield found[at - 1 : last : 2], use
            elif words[at + 1] == ".":
                yield [token], "qualify"
        if word == "(":
            depths.append([words[at + 1] == "FROM", False])
        elif word == ")" and len(depths) > 1:
            depths.pop()
        elif word == "SELECT":
            depth[:] = True, False
        elif word == "FROM":
            depth[1] = depth[0] and before != "DISTINCT"
        elif word in _ENDS_FROM:
            depth[1] = False


def _common_tables(found: list[Token], words: list[str]) -> Iterator[tuple[str, range]]:
    """Yield each name that a WITH defines, and the range of words in which it hides a table."""
    for start in (at for at, word in enumerate(words) if word == "WITH"):
        recursive = words[start + 1] == "RECURSIVE"
        at, end = start + 1 + recursive, _closing(words, start)
        while at < min(end, len(found)) and (name := found[at - 1].name) is not None:
            body = at + 1
            if words[body] == "(" and "AS" in words[_closing(words, body) + 1 :][:1]:
                body = _closing(words, body) + 1
            if words[body : body + 3] == ["MAX", "RECURSION", "LEVEL"]:
                body += 4
            body += words[body] == "AS"
            if words[body] != "(":
                break
            after = _closing(words, body)
            yield name.upper(), range(at if recursive else after, end)
            at = after + 2 if after < end and words[after + 1] == "," else end


def _closing(words: list[str], start: int) -> int:
    """Find where the bracket that is open after word `start` closes, or the statement ends."""
    depth = 0
    for at in range(start + 1, len(words)):
        depth += (words[at] == "(") - (words[at] == ")")
        if depth < 0 or words[at] in (";", ""):
            break
    return at


def _is_time_travel(after: list[str]) -> bool:
    """Tell whether the words after a table's name are time travel, such as VERSION AS OF."""
    first, *rest = after[after[0] == "FOR" :]
    return first in _TIME_TRAVEL_WORDS and rest[:2] == ["AS", "OF"]


def _use(words: list[str], at: int, is_query: bool, in_from: bool) -> Use | None:
    """Work out from the words before a name what is done to that table. None if it is no table."""
    first, before, word = words[1], words[at - 1], words[at]
    if word in ("IF", "TABLE", "SET", "EXTENDED", "FORMATTED"):
        return None
    if words[at : at + 2] == ["IDENTIFIER", "("]:
        return None
    recent = words[max(at - 5, 0) : at]
    if recent[-2:] == ["RENAME", "TO"] and "COLUMN" not in words:
        return "rename"
    if before == "TABLE" or (before == "EXISTS" and "TABLE" in recent[1:]):
        verb = recent[-2 - recent[::-1].index("TABLE")]
        return "read" if first == "SHOW" else _USE_OF_TABLE.get(verb, "read")
    if recent[-2:] == ["DELETE", "FROM"] or before in _CHANGES:
        return "change"
    if first in ("DESCRIBE", "DESC") and before in (first, "EXTENDED", "FORMATTED"):
        return "read"
    if before == "JOIN" or (before == "USING" and "MERGE" in words[:at]):
        return "read"
    return "read" if in_from and before in ("FROM", ",") else None
