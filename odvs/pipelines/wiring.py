"""Which tables each step reads. It takes no catalog and loads no application."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import ValidationError

from odvs.errors import InputError
from odvs.pipelines.applications import SQL
from odvs.pipelines.definition import Definition, DefinitionError, Reading, Step, problems_of

if TYPE_CHECKING:
    from odvs.pipelines.statements import Statement


@dataclass(frozen=True)
class Wired:
    """`sources` has, by the step's own name for each table, an earlier step or a reading."""

    step: Step
    sources: dict[str, str | Reading]
    statement: "Statement | None"


class Wiring:
    """Steps and tables go by their names in small letters, since SQL ignores case."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.steps: dict[str, Wired] = {}
        problems = []
        for step in definition.steps:
            place, wired = f"steps.{step.name}", Wired(step, {}, None)
            try:
                wired = self._wire(step)
            except InputError as error:
                problems.append(f"{place}: {error}")
            except ValidationError as error:
                problems += problems_of(error, place)
            self.steps[step.name.lower()] = wired
        if problems:
            raise DefinitionError(problems)

    def leading_to(self, names: Iterable[str]) -> list[str]:
        """These steps and those that they read, in the order of running."""
        needed = set(names)
        for name, wired in reversed(self.steps.items()):
            if name in needed:
                needed.update(s for s in wired.sources.values() if isinstance(s, str))
        return [name for name in self.steps if name in needed]

    def readings(self, names: Iterable[str] | None = None) -> list[Reading]:
        """What these steps, or all, read of datasets, also through earlier steps."""
        steps = self.leading_to(self.steps if names is None else names)
        sources = (source for name in steps for source in self.steps[name].sources.values())
        return list(dict.fromkeys(source for source in sources if isinstance(source, Reading)))

    @property
    def needs(self) -> list[Reading]:
        """All that must exist before it runs."""
        return list(dict.fromkeys([*self.readings(), *self.definition.requires]))

    @property
    def upstream(self) -> dict[str, list[str]]:
        """The datasets behind each dataset that it publishes."""
        definition = self.definition
        return {
            output.table: sorted(
                {
                    r.table
                    for r in [*self.readings([definition.step_of(output)]), *definition.requires]
                }
            )
            for output in definition.publishes
        }

    def _wire(self, step: Step) -> Wired:
        from odvs.pipelines.statements import Statement

        statement, names = None, step.inputs
        if step.application == SQL:
            if not isinstance(sql := step.parameters.get("sql"), str):
                raise InputError("parameters.sql must be the text of a query.")
            if step.inputs:
                raise InputError("A query names its tables itself.", "Leave out inputs.")
            statement = Statement(sql, step.engine or self.definition.engine)
            statement.refuse_other_sources()
            names = statement.tables
        reads = {name.lower(): reading for name, reading in self.definition.reads.items()}
        sources: dict[str, str | Reading] = {
            name: name.lower()
            if name.lower() in self.steps
            else reads.get(name.lower()) or Reading.model_validate(name)
            for name in names
        }
        return Wired(step, sources, statement)
