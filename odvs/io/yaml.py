"""The YAML that users write: contracts, pipelines and declarations.

An unquoted value is typed only if it is `null` (also `~`, or nothing), `true`, `false`, or a whole
number as JSON spells it. So `no`, `1.10`, `010` and dates stay text, as every key does. Aliases
and `<<:` mean what they do in YAML 1.1, and a repeated key is a mistake.
"""

import json
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from odvs.errors import InputError
from odvs.names import quoted

_TAG = "tag:yaml.org,2002:"
_TYPED = re.compile(r"(?P<null>~|null|)|(?P<bool>true|false)|(?P<int>0|-?[1-9][0-9]{0,18})")
# A few aliases can stand for more than fits in memory. Sizes are in characters.
_MAX_ALIASED_SIZE, _NODE_SIZE = 1_000_000, 10
_PASTED = {
    r"^[\s-]*\xa0|:\xa0|\xa0:": "has a no-break space. Make it a plain one",
    r"^ *\t": "is indented with a tab. In YAML, use spaces",
    r"^```": "is a code fence. Remove it",
}


class YamlError(InputError):
    """The error for a file or text that cannot be read as YAML.

    Its cause gives the line, and the caller names the file.
    """


def read_text(path: Path) -> str:
    """Read a file as UTF-8, or as the UTF-16 or UTF-32 that its first bytes show."""
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise YamlError(f"{error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise YamlError(f"line {line}: it is not UTF-8 text.", "Save it as UTF-8.") from error


def parse_yaml(text: str, *, as_text: bool = False) -> Any:
    """Parse one YAML document.

    `as_text` is for a format whose every field has a known type. Each value is then left as it is
    spelled, even `null` in a list, and a field without a value is left out.
    """
    try:
        loader = _Loader(text, as_text)
        return loader.get_single_data()
    except yaml.reader.ReaderError as error:
        line, problem = text.count("\n", 0, error.position), "it has a control character"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else loader.line
        problem = ", ".join(filter(None, (error.context, error.problem)))
    except RecursionError:
        line, problem = loader.line, "it is nested too deeply"
    # PyYAML's scanner lets these through for an escape such as "\UFFFFFFFF".
    except (ValueError, OverflowError):
        line, problem = loader.line, "it has an escape that is no character"
    raise YamlError(f"line {line + 1}: {problem}", pasting_hint(text))


def format_yaml(fields: Mapping[str, Any]) -> str:
    """Write fields for a person to edit: in their order, with no aliases, and SQL as a block."""
    return yaml.dump(dict(fields), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def pasting_hint(text: str) -> str:
    """Name a fault that an editor does not show, or that a parser describes obscurely."""
    for number, line in enumerate(text.splitlines(), 1):
        for pattern, remedy in _PASTED.items():
            if re.search(pattern, line):
                return f"Line {number:,} {remedy}."
    return ""


class _Loader(yaml.SafeLoader):
    """A PyYAML loader with this module's rules for types, and a limit on what aliases expand to."""

    def __init__(self, text: str, as_text: bool) -> None:
        super().__init__(text)
        self._as_text = as_text
        self._is_key = self._is_field = False
        # The size of each finished node, with its aliases written out.
        self._sizes: dict[yaml.Node, int] = {}
        self._aliased_size = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Compose a node, and refuse repeated keys and aliases that are circular or too large."""
        in_mapping = isinstance(parent, yaml.MappingNode)
        self._is_key, self._is_field = in_mapping and index is None, in_mapping
        event = self.peek_event()
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            if node not in self._sizes:
                raise _mistake("an alias lies within its own anchor", event)
            self._aliased_size += self._sizes[node]
            if self._aliased_size > _MAX_ALIASED_SIZE:
                raise _mistake("the aliases stand for too much text", event)
        elif isinstance(node, yaml.ScalarNode):
            self._sizes[node] = _NODE_SIZE + len(node.value)
        elif isinstance(node, yaml.SequenceNode):
            self._sizes[node] = _NODE_SIZE + sum(self._sizes[item] for item in node.value)
        else:
            _refuse_repeated_keys(node)
            parts = (self._sizes[part] for pair in node.value for part in pair)
            self._sizes[node] = _NODE_SIZE + sum(parts)
        return node

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        """Choose a node's tag.

        A scalar is text unless it is plainly null, a boolean or an integer.
        """
        if kind is not yaml.ScalarNode:
            return _TAG + ("map" if kind is yaml.MappingNode else "seq")
        name, is_unquoted = None, implicit[0]
        if is_unquoted and self._is_key:
            name = "merge" if value == "<<" else None
        elif is_unquoted and (typed := _TYPED.fullmatch(value)):
            is_absent = self._is_field and typed.lastgroup == "null"
            name = typed.lastgroup if is_absent or not self._as_text else None
        return _TAG + (name or "str")

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):
            raise _mistake("the value does not fit its !!tag", node) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        fields = super().construct_mapping(node, deep)
        return {k: v for k, v in fields.items() if v is not None} if self._as_text else fields


class _Dumper(yaml.SafeDumper):
    """A PyYAML dumper that writes no aliases, and text of several lines as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    """Refuse a mapping with a key that is given twice, or is not a scalar."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _mistake("a key must be text", key)
        if key.value in seen:
            raise _mistake(f"{quoted(key.value)} is given twice", key)
        seen.add(key.value)


def _mistake(problem: str, place: Any) -> yaml.MarkedYAMLError:
    """Build a PyYAML error that points to the start of a node or event."""
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)
