"""Reading the YAML files that declare datasets."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from odvs.io.yaml import YamlError, parse_yaml, read_text
from odvs.orchestration import declaration_files, declared_name, readable_declaration_fields
from odvs_assets.declarations.errors import DeclarationError, in_one_line
from odvs_assets.declarations.model import Declaration, mistakes_of
from odvs_assets.declarations.parts import Windows


def load_declarations(folder: str | os.PathLike[str]) -> list[Declaration]:
    """Read a declaration from each `.yaml` or `.yml` file. One error lists all their mistakes."""
    declarations = read_declarations(folder)
    if mistakes := mistakes_of(declarations):
        raise DeclarationError(mistakes)
    return declarations


def read_declarations(
    folder: str | os.PathLike[str], without: Path | None = None
) -> list[Declaration]:
    """Read a declaration from each YAML file of a folder, without raising their mistakes.

    A file with mistakes gives a stand-in, which carries them. The file `without` is passed over.
    """
    declarations = []
    for path in declaration_files(Path(folder).absolute()):
        if path == without:
            continue
        try:
            fields = parse_yaml(read_text(path), as_text=True) or {}
            declarations.append(Declaration.from_file(path, fields))
        except DeclarationError as error:
            declarations.append(stand_in(path, readable_declaration_fields(path), error.mistakes))
        except YamlError as error:
            mistake = f"{path}: it cannot be read: {in_one_line(error)}"
            declarations.append(stand_in(path, readable_declaration_fields(path), [mistake]))
    return declarations


def stand_in(path: Path, fields: dict[str, Any], mistakes: list[str]) -> Declaration:
    """Make the stand-in for a faulty declaration in the file `path`.

    It keeps the name and the windows that the `fields` still tell, so that runs can find it.
    """
    windows = None
    with suppress(ValidationError):
        windows = Windows.model_validate(fields.get("partitions"))
    name = declared_name(path, fields)
    return Declaration.faulty(name, windows, mistakes, guessed=name != fields.get("name"))
