"""Working out which datasets and earlier steps each step of a pipeline reads.

This needs only the definition: it opens no Iceberg catalog and loads no application.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import ValidationError

from odvs.errors import InputError
from odvs.pipelines.applications import SQL_APPLICATION
from odvs.pipelines.definition import (
    Definition,
    DefinitionError,
    Reading,
    Step,
    validation_problems,
)

if TYPE_CHECKING:
    from odvs.pipelines.statements import StepQuery


@dataclass(frozen=True)
class WiredStep:
    """A step with the tables that it reads and, for a SQL step, its parsed query.

    `sources` maps the step's own name for each table to an earlier step's name or to a `Reading`.
    """

    step: Step
    sources: dict[str, str | Reading]
    statement: "StepQuery | None"


class Wiring:
    """The data flow of a pipeline: which datasets and earlier steps each of its steps reads.

    Steps go by their names in lower case, since SQL ignores case. Raises DefinitionError if a
    step's inputs cannot be worked out.
    """

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.steps: dict[str, WiredStep] = {}
        problems = []
        for step in definition.steps:
            place, wired = f"steps.{step.name}", WiredStep(step, {}, None)
            try:
                wired = self._wire(step)
            except InputError as error:
                problems.append(f"{place}: {error}")
            except ValidationError as error:
                problems += validation_problems(error, place)
            self.steps[step.name.lower()] = wired
        if problems:
            raise DefinitionError(problems)

    def leading_to(self, names: Iterable[str]) -> list[str]:
        """List these steps and all that they depend on, in the order in which they run."""
        needed = set(names)
        for name, wired in reversed(self.steps.items()):
            if name in needed:
                needed.update(s for s in wired.sources.values() if isinstance(s, str))
        return [name for name in self.steps if name in needed]

    def readings(self, names: Iterable[str] | None = None) -> list[Reading]:
        """List the dataset inputs of these steps, or of all, also those of earlier steps used."""
        steps = self.leading_to(self.steps if names is None else names)
        sources = (source for name in steps for source in self.steps[name].sources.values())
        return list(dict.fromkeys(source for source in sources if isinstance(source, Reading)))

    @property
    def needs(self) -> list[Reading]:
        """The inputs that must exist before the pipeline runs: those read, and those required."""
        return list(dict.fromkeys([*self.readings(), *self.definition.requires]))

    @property
    def upstream(self) -> dict[str, list[str]]:
        """The stored names of the datasets that each published dataset depends on."""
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

    def _wire(self, step: Step) -> WiredStep:
        """Resolve each table that a step names to an earlier step, a `reads` entry or a dataset."""
        from odvs.pipelines.statements import StepQuery

        statement, names = None, step.inputs
        if step.application == SQL_APPLICATION:
            if not isinstance(sql := step.parameters.get("sql"), str):
                raise InputError("parameters.sql must be the text of a query.")
            if step.inputs:
                raise InputError("A query names its tables itself.", "Leave out inputs.")
            statement = StepQuery(sql, step.engine or self.definition.engine)
            statement.refuse_other_sources()
            names = statement.tables
        reads = {name.lower(): reading for name, reading in self.definition.reads.items()}
        sources: dict[str, str | Reading] = {
            name: name.lower()
            if name.lower() in self.steps
            else reads.get(name.lower()) or Reading.model_validate(name)
            for name in names
        }
        return WiredStep(step, sources, statement)
