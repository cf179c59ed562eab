"""The facets of events: a table's schema and version, and the verdict of its contract."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import attrs
import pyarrow as pa
from openlineage.client import facet_v2 as spec
from openlineage.client.facet_v2 import data_quality_assertions_dataset as assertions

from odvs.columnar.types import type_name
from odvs.lineage.facts import RunProgress
from odvs.lineage.naming import in_catalog
from odvs.names import find_column
from odvs.provenance import RuleFailure
from odvs.settings import Settings
from odvs.storage.metadata.table import Snapshot

# These rules are renamed, because the contract's own word would say the opposite of what is
# asserted.
_NAMES = {"nullable": "not_null", "allow_extra_columns": "no_extra_columns"}
_NOT_RULES = ("changes", "columns", "name", "severity", "required")
_MAX_EXPECTATION_LENGTH = 500


try:
    PRODUCER = f"pkg:generic/odvs@{version('odvs')}"
except PackageNotFoundError:
    PRODUCER = "pkg:generic/odvs"

# Marquez tells columns apart by name and type, and adds one that has no type again at each run.
UNKNOWN_TYPE = "unknown"


def facets(**given: Any) -> dict[str, Any]:
    """Collect the facets that are not empty, by name, with ODVS as their producer.

    It is set on each, because the client's default producer is shared by the whole process.
    """
    return {key: attrs.evolve(facet, producer=PRODUCER) for key, facet in given.items() if facet}


def table_facets(settings: Settings, table: str, snapshot: Snapshot | None) -> dict[str, Any]:
    """Build a dataset's facets: its name in the Iceberg catalog, storage, version and schema.

    Without a snapshot, it has no version or schema.
    """
    link = spec.symlinks_dataset.Identifier(*in_catalog(settings, table), "TABLE")
    return facets(
        symlinks=spec.symlinks_dataset.SymlinksDatasetFacet([link]),
        storage=spec.storage_dataset.StorageDatasetFacet("iceberg", "parquet"),
        version=snapshot and version_facet(snapshot.id),
        schema=snapshot and schema_facet((c.name, c.type) for c in snapshot.columns),
    )


def version_facet(value: object) -> Any:
    """Build the facet that gives a dataset's version."""
    return spec.dataset_version_dataset.DatasetVersionDatasetFacet(str(value))


def schema_facet(columns: Iterable[tuple[str, pa.DataType | None]]) -> Any:
    """Build the facet that lists columns by name and type. A type of None is sent as unknown."""
    return spec.schema_dataset.SchemaDatasetFacet([_field(*column) for column in columns])


def _field(name: str, kind: pa.DataType | None) -> Any:
    """Describe one column for the schema facet, with the fields of a struct."""
    members = list(kind) if kind is not None and pa.types.is_struct(kind) else []
    return spec.schema_dataset.SchemaDatasetFacetFields(
        name,
        UNKNOWN_TYPE if kind is None else type_name(kind),
        fields=[_field(member.name, member.type) for member in members] or None,
    )


def verdict(progress: RunProgress) -> assertions.DataQualityAssertionsDatasetFacet | None:
    """Build the facet that says which of the contract's rules passed, or None if none was checked.

    It holds counts, and no value of any row.
    """
    if not (validation := progress.provenance.validation):
        return None
    failures: dict[tuple[str | None, str, str], RuleFailure] = {
        (f.column, f.rule, f.severity): f for f in validation.failures
    }
    rules = list(_rules(progress.contract or {}, progress.columns))
    # A bound may have been allowed, or be the replaced contract's alone.
    for exceeded in (at for at, failure in failures.items() if failure.is_about_change):
        if exceeded not in [rule[:3] for rule in rules]:
            rules = [rule for rule in rules if rule[:2] != exceeded[:2] or rule[:3] in failures]
            rules.append((*exceeded, None))
    if not rules:
        return None
    return assertions.DataQualityAssertionsDatasetFacet(
        [
            assertions.Assertion(
                assertion=_NAMES.get(rule, rule),
                success=failure is None,
                column=column,
                severity="error" if severity == "error" else "warn",
                expected=_expectation(value),
                actual=failure.message if failure else None,
            )
            for column, rule, severity, value in rules
            for failure in [failures.get((column, rule, severity))]
        ]
    )


def _rules(
    contract: Mapping[str, Any], columns: Mapping[str, str]
) -> Iterator[tuple[str | None, str, str, Any]]:
    """Yield the column, name, severity and value of each rule of a stored contract.

    A stored contract has no defaults, so whatever it states is a rule.
    """
    yield from ((None, rule, "error", contract[rule]) for rule in _stated(contract))
    for part in contract.get("changes", []):
        yield from ((None, r, part.get("severity", "error"), part[r]) for r in _stated(part))
    for part in contract.get("columns", []):
        name = find_column(part["name"], list(columns), list(columns.values()))
        severity = part.get("severity", "error")
        if part.get("required", True):
            yield name or part["name"], "required", severity, True
        if name is not None:
            yield from ((name, rule, severity, part[rule]) for rule in _stated(part))


def _stated(part: Mapping[str, Any]) -> list[str]:
    """List the keys of a contract, or of one of its columns, that are rules."""
    return [rule for rule in part if rule not in _NOT_RULES]


def _expectation(value: Any) -> str | None:
    """Spell a rule's value as short text, or return None for a rule that is only on or off."""
    if value is None or isinstance(value, bool):
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_EXPECTATION_LENGTH else text[:_MAX_EXPECTATION_LENGTH] + "…"
