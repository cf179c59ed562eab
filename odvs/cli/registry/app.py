"""`odvs registry`."""

import typer

from odvs.cli.registry import entries as editing
from odvs.cli.registry import export as upkeep
from odvs.cli.registry import glossary
from odvs.cli.registry import search as finding

app = typer.Typer(
    name="registry", help="Describe and find datasets.", no_args_is_help=True, rich_markup_mode=None
)
app.command("list")(finding.list_entries)
app.command()(finding.search)
app.command()(finding.info)
app.command()(finding.stats)
app.command()(editing.register)
app.command()(editing.edit)
app.command()(editing.constrain)
app.command()(editing.delete)
app.command()(upkeep.export)
app.command("import")(upkeep.import_file)
app.command()(upkeep.rebuild)
app.add_typer(glossary.app)
