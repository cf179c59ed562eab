"""`odvs registry export`, `import` and `rebuild`, which back up and restore the registry."""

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
    """Export the whole registry as JSON.

    \b
    odvs registry export --output registry.json
    """
    registry = odvs.open().registry
    if output == "-":
        print_json(registry.dump())
    else:
        _print_moved(registry.export(output), "Exported {} to {}", as_json)


def import_file(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file from odvs registry export.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite entries and terms that differ.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import a registry export, all or nothing.

    \b
    odvs registry import registry.json
    """
    _print_moved(
        odvs.open().registry.import_(file, replace=replace), "Imported {} from {}", as_json
    )


def rebuild(as_json: Json = False) -> None:
    """Rebuild the registry's index from the datasets in the Iceberg catalog.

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
            say(f"Hid {name}, which the Iceberg catalog does not have")
    if rebuilt.failed:
        raise typer.Exit(odvs.StorageError.exit_status)


def _print_moved(moved: "Moved", sentence: str, as_json: bool) -> None:
    """Print an export's or import's result. `sentence` takes the count and the file's name."""
    warn(moved.warnings)
    if as_json:
        print_json(moved.to_dict())
    else:
        say(sentence.format(count(moved.datasets, "dataset"), moved.file))
