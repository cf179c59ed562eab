"""`odvs registry export`, `import` and `rebuild`."""

from typing import TYPE_CHECKING, Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json
from odvs.terminal import say, warn

if TYPE_CHECKING:
    from odvs.catalog import Moved


def export(
    output: Annotated[
        str, typer.Option(metavar="FILE", help='A JSON file, or "-" for standard output.')
    ] = "-",
    as_json: Json = False,
) -> None:
    """Write all that the registry holds.

    \b
    odvs registry export --output registry.json
    """
    registry = odvs.open().registry
    if output == "-":
        print_json(registry.dump())
    else:
        _print(registry.export(output), "Exported {} to {}", as_json)


def import_file(
    file: Annotated[str, typer.Argument(metavar="FILE", help="What export wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite entries and terms that differ.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Take in an export, all or nothing.

    \b
    odvs registry import registry.json
    """
    _print(odvs.open().registry.import_(file, replace=replace), "Imported {} from {}", as_json)


def rebuild(as_json: Json = False) -> None:
    """Index every dataset of the catalog again.

    \b
    odvs registry rebuild
    """
    rebuilt = odvs.open().registry.rebuild()
    warn(rebuilt.warnings)
    if as_json:
        print_json(rebuilt.to_dict())
    else:
        say(f"Indexed {count(rebuilt.indexed, 'dataset')}; {len(rebuilt.added):,} had no entry")
        for name in rebuilt.hidden:
            say(f"Hid {name}, which the catalog does not have")
    if rebuilt.failed:
        raise typer.Exit(odvs.StorageError.exit_status)


def _print(moved: "Moved", sentence: str, as_json: bool) -> None:
    warn(moved.warnings)
    if as_json:
        print_json(moved.to_dict())
    else:
        say(sentence.format(count(moved.datasets, "dataset"), moved.file))
