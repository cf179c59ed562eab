"""Checking a version's rows against the user's pandera schema."""

import copy
import inspect
import warnings
from collections import defaultdict
from types import ModuleType
from typing import Any

import numpy as np

from odvs.contracts.failing_rows import LocalFailingRows
from odvs.errors import InputError
from odvs.ingest.outline import Candidate
from odvs.names import counted
from odvs.provenance import RuleFailure, Validation
from odvs.user_code.calling import lasting_repr, running, sha256_of, source_of
from odvs.versions.frame_types import as_frame
from odvs.versions.read import as_table

# pandera's settings that would mend the rows that it checks, while the stored ones stay faulty.
_MENDING = {"drop_invalid_rows": False, "add_missing_columns": False, "default": None}
_MAX_DETAIL = 300


class PanderaSchema:
    """A pandera DataFrameSchema or DataFrameModel, for pandas or Polars, as a check of versions."""

    def __init__(self, schema: Any, module: ModuleType | None = None) -> None:
        """Take a copy of the schema. `module` holds its source, if that is known."""
        is_model = inspect.isclass(schema) and hasattr(schema, "to_schema")
        with running("Building the schema"):
            built = schema.to_schema() if is_model else schema
        kinds = {(kind.__module__, kind.__name__) for kind in type(built).__mro__}
        self._is_polars = ("pandera.api.polars.container", "DataFrameSchema") in kinds
        if not (self._is_polars or ("pandera.api.pandas.container", "DataFrameSchema") in kinds):
            raise InputError("It is no DataFrameSchema or DataFrameModel for pandas or Polars.")
        self._schema = copy.deepcopy(built)
        parts = [self._schema, *self._schema.columns.values()]
        for part in parts:
            vars(part).update({name: off for name, off in _MENDING.items() if name in vars(part)})
        self._rules = sum(1 + len(part.checks) for part in parts)
        settings = [(part, vars(part), list(map(vars, part.checks))) for part in parts]
        module = inspect.getmodule(schema) if is_model else module
        self.module_digest = sha256_of(source_of(module) if module else lasting_repr(settings))

    def __call__(self, rows: LocalFailingRows, candidate: Candidate) -> Validation:
        """Check all rows of a version, as a reader would get them, and list the failed rules."""
        # pandera takes long to import, and most commits have no schema.
        from odvs.contracts import pandera_import as pandera

        frame = as_frame(as_table(rows.rows, candidate.evolution.columns), self._frame_type())
        cases = []
        depth = pandera.ValidationDepth.SCHEMA_AND_DATA
        with (
            # pandera's own environment variables must not be able to open the gate.
            pandera.config_context(validation_enabled=True, validation_depth=depth),
            warnings.catch_warnings(record=True) as warned,
            running("The pandera schema"),
        ):
            warnings.simplefilter("always", pandera.SchemaWarning)
            try:
                self._schema.validate(frame, lazy=True)
            except pandera.SchemaErrors as errors:
                found = errors.failure_cases
                cases = found.to_dicts() if self._is_polars else found.to_dict("records")
                # No failure may pass because pandera has no case to show for it.
                cases = cases or [{"check": "schema", "failure_case": errors}]
        lenient = [
            RuleFailure(
                rule="check", column=None, severity="warning", count=1, message=_cut(w.message)
            )
            for w in warned
            if issubclass(w.category, pandera.SchemaWarning)
        ]
        return Validation(rules=self._rules, failures=[*_failures(cases, rows), *lenient])

    def _frame_type(self) -> type | None:
        """Return the type of frame that the schema checks. None is pandas."""
        if not self._is_polars:
            return None
        import polars

        return polars.DataFrame


def _failures(cases: list[dict[str, Any]], rows: LocalFailingRows) -> list[RuleFailure]:
    """Group pandera's failure cases into one failure for each column and rule."""
    groups, names = defaultdict(list), rows.rows.names
    for case in cases:
        # A check of whole rows has a case for each of a row's cells.
        column = case["column"] if case.get("schema_context") == "Column" else None
        groups[column, str(case["check"])].append(case)
    failures = []
    for (column, rule), own in groups.items():
        places = (case.get("index") for case in own)
        bad = np.unique([int(at) for at in places if isinstance(at, int | float) and at >= 0])
        found = rows.found([column] if column in names else names[:3], bad.astype(np.int64))
        details = ", ".join(dict.fromkeys(str(case["failure_case"]) for case in own[:10]))
        message = counted(len(bad), "row") if len(bad) else _cut(details)
        failures.append(
            RuleFailure(
                rule=rule,
                column=column,
                severity="error",
                count=len(bad) or len(own),
                message=f"{message} (pandera)",
                samples=[sample for _, sample in found.samples],
            )
        )
    return failures


def _cut(detail: object) -> str:
    """Shorten what pandera says to one line of limited length."""
    return " ".join(str(detail).split())[:_MAX_DETAIL]
