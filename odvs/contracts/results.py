"""The verdict on a contract or constraint: which rules failed, with sample rows."""

from typing import Literal

from odvs.errors import RejectedError
from odvs.names import counted, quoted
from odvs.results import Result

# Begins the place of a row that the dataset has already.
STORED_ROW = "the stored row"


class Sample(Result):
    place: str
    value: str | None
    # The first cells of its row, cut short.
    row: dict[str, str | None] = {}


class RuleFailure(Result):
    rule: str
    column: str | None
    severity: Literal["error", "warning"]
    count: int
    message: str
    samples: list[Sample] = []

    @property
    def in_stored_rows(self) -> bool:
        return any(sample.place.startswith(STORED_ROW) for sample in self.samples)

    def __str__(self) -> str:
        subject = "" if self.column is None else f"{quoted(self.column)} "
        lines = [f"{subject}{self.rule}: {self.message}"]
        for sample in self.samples:
            value = "null" if sample.value is None else quoted(sample.value)
            lines.append(f"    {sample.place}: {value}")
        return "\n".join(lines)


class Validation(Result):
    rules: int
    failures: list[RuleFailure]

    @property
    def errors(self) -> list[RuleFailure]:
        return [failure for failure in self.failures if failure.severity == "error"]


class ContractError(RejectedError):
    """The rows break the dataset's contract. `validation` lists every failed rule."""

    def __init__(self, validation: Validation) -> None:
        listing = "\n".join(
            f"  {'' if failure.severity == 'error' else '(warning) '}{failure}"
            for failure in validation.failures
        )
        broken = counted(len(validation.errors), "rule")
        correction = "Correct the data"
        if any(failure.in_stored_rows for failure in validation.errors):
            correction = (
                "The contract holds for the whole dataset, also for rows that were stored before "
                "it. Correct those first, under the earlier contract"
            )
        super().__init__(
            f"The data breaks {broken} of the contract:\n{listing}",
            f"Nothing was committed. {correction}, or pass another contract with --schema-config.",
        )
        self.validation = validation
        self.args = (validation,)
