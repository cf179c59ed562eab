"""Reading the YAML files that declare datasets."""

import codecs
import os
import re
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

import odvs
from odvs.orchestration import table_name
from odvs_assets.declarations.errors import DeclarationError
from odvs_assets.declarations.model import Declaration, mistakes_of
from odvs_assets.declarations.parts import Windows

_UNREADABLE = (OSError, UnicodeError, yaml.YAMLError)


def load_declarations(folder: str | os.PathLike[str]) -> list[Declaration]:
    """One for each `.yaml` or `.yml` file. One error lists every file's mistakes."""
    declarations = read_declarations(folder)
    if mistakes := mistakes_of(declarations):
        raise DeclarationError(mistakes)
    return declarations


def read_declarations(folder: str | os.PathLike[str]) -> list[Declaration]:
    """Read one for each file. That of a file with mistakes is a stand-in, which carries them."""
    declarations = []
    for path in sorted(Path(folder).absolute().glob("[!.]*")):
        if path.suffix.lower() not in (".yaml", ".yml"):
            continue
        try:
            declarations.append(Declaration.from_file(path, _parse(_text_of(path))))
        except DeclarationError as error:
            declarations.append(_stand_in(path, error.mistakes))
        except _UNREADABLE as error:
            declarations.append(_stand_in(path, [f"{path}: it cannot be read: {_reason(error)}"]))
    return declarations


def _stand_in(path: Path, mistakes: list[str]) -> Declaration:
    """Keep the name and the windows that a faulty file still tells, so that runs can find it."""
    fields: dict[str, Any] = {}
    with suppress(*_UNREADABLE):
        text = _text_of(path)
        # Each field by itself first, in case the whole is not YAML.
        for part in [*re.split(r"(?m)^(?=\w)", text), text]:
            with suppress(yaml.YAMLError):
                fields |= found if isinstance(found := _parse(part), dict) else {}
    windows = None
    with suppress(ValidationError):
        windows = Windows.model_validate(fields.get("partitions"))
    for name in (given := fields.get("name"), path.stem):
        with suppress(odvs.InputError):
            if isinstance(name, str) and table_name(name):
                return Declaration.faulty(name, windows, mistakes, guessed=name is not given)
    return Declaration.faulty("unnamed", windows, mistakes, guessed=True)


class _Loader(yaml.BaseLoader):
    """Guesses no type, so that version 1.10 is not 1.1, and refuses a repeated field."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
        given = [(key, value) for key, value in node.value if not _is_null(value)]
        return super().construct_mapping(yaml.MappingNode(node.tag, given), deep)


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def _text_of(path: Path) -> str:
    content = path.read_bytes()
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig")


def _parse(text: str) -> Any:
    return yaml.load(text, _Loader) or {}


def _reason(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text. Save it as UTF-8."
    return str(error).splitlines()[0]
