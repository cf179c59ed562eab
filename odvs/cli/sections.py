"""Command groups whose help lists their commands by task."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import typer
from typer.core import TyperGroup

# For each heading, its commands and subgroups by name, in the order of the help.
Sections = Mapping[str, Mapping[str, Callable[..., None] | typer.Typer]]


def sectioned_app(
    sections: Sections, with_extra_arguments: Collection[str] = (), **options: Any
) -> typer.Typer:
    """Make a Typer app of the commands in `sections`. `options` are those of `typer.Typer`.

    Typer's own panels would need Rich, which is slow to import and draws boxes.
    """
    width = max(len(name) for commands in sections.values() for name in commands)

    class SectionedGroup(TyperGroup):
        """A command group whose help prints its commands under the headings."""

        def format_commands(self, ctx: Any, formatter: Any) -> None:
            for heading, names in sections.items():
                # The high limit has a long first sentence wrapped instead of cut.
                rows = [(n.ljust(width), self.commands[n].get_short_help_str(999)) for n in names]
                with formatter.section(heading):
                    formatter.write_dl(rows)

    app = typer.Typer(cls=SectionedGroup, no_args_is_help=True, rich_markup_mode=None, **options)
    for commands in sections.values():
        for name, command in commands.items():
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name)
            else:
                extra = {"allow_extra_args": name in with_extra_arguments}
                app.command(name, context_settings=extra)(command)
    return app
