"""The checks of a declaration that take more than one field."""

from datetime import datetime
from typing import TYPE_CHECKING

import odvs
from odvs.orchestration import Input, Query
from odvs_assets.mistakes import FieldError, in_one_line
from odvs_assets.patterns import check_pattern
from odvs_assets.read_fields import ReadFields

if TYPE_CHECKING:
    from odvs_assets.declaration import Declaration

_OF_FILES = {
    *ReadFields.model_fields,
    "transform",
    "trim_text",
    "keep_duplicates",
    "skip_benchmark",
}


def check_coherence(declaration: "Declaration") -> None:
    d = declaration
    origins = [name for name in ("source", "deliveries", "sql", "external") if getattr(d, name)]
    if d.inputs and not d.sql:
        raise FieldError("sql", "a dataset with inputs needs a query")
    if not origins:
        raise FieldError("source", "give source, deliveries, inputs with sql, or external: true")
    if len(origins) > 1:
        raise FieldError(origins[1], f"it cannot stand beside {origins[0]}")
    if d.source:
        check_pattern(d.source, d.partitions)
    if d.deliveries:
        versions = [delivery.version for delivery in d.deliveries]
        if twice := [version for version in versions if versions.count(version) > 1]:
            raise FieldError("deliveries", f'version "{twice[0]}" is listed twice')
        if d.partitions:
            raise FieldError("partitions", "listed deliveries are the partitions")
    if d.sql:
        _check_derived(d, d.sql)
    if d.external and d.schedule:
        raise FieldError("schedule", "an external dataset has nothing to run")
    if d.partitions and d.incremental and d.keep_duplicates:
        raise FieldError("keep_duplicates", "with incremental, a window's repeat would add rows")


def _check_derived(d: "Declaration", sql: str) -> None:
    if not d.inputs:
        raise FieldError("inputs", "a query needs the datasets that it reads")
    if unused := sorted(d.model_fields_set & _OF_FILES):
        raise FieldError(unused[0], "it is about reading files, and this dataset has a query")
    if d.incremental and not d.key:
        raise FieldError("incremental", "without a key, each run of a query would add its rows")
    names = ("window_start", "window_end") if d.partitions else ()
    query = Query(sql, {name: Input(name) for name in d.inputs}, dict.fromkeys(names, datetime.min))
    try:
        query.check()
    except odvs.InputError as error:
        raise FieldError("sql", in_one_line(error)) from None
