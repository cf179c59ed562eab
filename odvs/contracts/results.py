"""The error for rows that break a contract, which lists the failed rules."""

from odvs.errors import RejectedError
from odvs.names import counted
from odvs.provenance import Validation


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
        remedy = f"{correction}, or pass another contract with --schema-config."
        if all(failure.is_about_change for failure in validation.errors):
            remedy = "If so large a change is meant, pass --allow-large-change, which is recorded."
        super().__init__(
            f"The data breaks {broken} of the contract:\n{listing}",
            f"Nothing was committed. {remedy}",
        )
        self.validation = validation
        self.args = (validation,)
