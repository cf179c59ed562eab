"""The contract's verdict as an asset check."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from odvs_resources.markdown import text_table

CONTRACT = "contract"


class ContractCheck(dg.AssetCheckSpec):
    """The asset check that says whether a dataset's rows keep its contract."""

    def get_python_identifier(self) -> str:
        """Name the op output that carries the check's result."""
        # Dagster would name the output after the asset, and refuse a name that is not ASCII.
        return CONTRACT


def contract_result(validation: Mapping[str, Any] | None) -> dg.AssetCheckResult:
    """Turn the `validation` of a commit's report into the result of the asset check.

    None means that there is no contract, and passes.
    """
    if validation is None:
        return dg.AssetCheckResult(
            passed=True, check_name=CONTRACT, description="There is no contract to check."
        )
    failures = validation["failures"]
    errors = [failure for failure in failures if failure["severity"] == "error"]
    rules = [
        {n: failure[n] for n in ("column", "rule", "severity", "message")} for failure in failures
    ]
    offending = [
        # A stored name has no brackets unless the transforms are off, so these stand apart.
        {"(where)": sample["place"], "(rule)": f"{failure['column']} {failure['rule']}"}
        | sample.get("row", {})
        for failure in errors or failures
        for sample in failure["samples"]
    ]
    tables = {"offending_rows": text_table(offending), "failed_rules": text_table(rules)}
    return dg.AssetCheckResult(
        passed=not errors,
        check_name=CONTRACT,
        severity=dg.AssetCheckSeverity.ERROR,
        description=f"Rules: {validation['rules']}. Broken: {len(errors)}. "
        f"Warnings: {len(failures) - len(errors)}.",
        metadata={name: table for name, table in tables.items() if table is not None},
    )
