"""The contract's rules about single values, checked by pandera one block at a time."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.exact import comparable
from odvs.columnar.indices import Indices
from odvs.columnar.json_text import normalized, unquoted
from odvs.columnar.rows import Rows
from odvs.columnar.text import to_text
from odvs.columnar.types import JSON, TIMESTAMP, TIMESTAMP_UTC, UUID, type_name
from odvs.contracts.contract import ColumnContract, anchored
from odvs.contracts.pandera_import import SchemaErrors, ValidationDepth, config_context, pandera
from odvs.errors import InputError
from odvs.names import listed, quoted
from odvs.progress import Advance
from odvs.schema.dtypes import parse_dtype
from odvs.sources.inference.parsing import fits, parse, resembles

Prepare = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class ValueRule:
    """One rule of a contract that each single value of a column must satisfy."""

    name: str
    column: str
    contract: ColumnContract
    # Completes "3 rows ...".
    complaint: str
    check: pandera.Column
    # Turns the column into the values that `check` looks at.
    prepare: Prepare


def value_rules(contract: ColumnContract, field: pa.Field) -> Iterator[ValueRule]:
    """Turn one column's contract into its rules about single values, for a column of this type."""

    def rule(name: str, complaint: str, check: Any, prepare: Prepare) -> ValueRule:
        column = pandera.Column(checks=check, nullable=check is not None)
        return ValueRule(name, field.name, contract, complaint, column, prepare)

    kind = field.type
    if not contract.nullable:
        yield rule(
            "nullable", "with no value", None, lambda v: pc.if_else(v.is_valid(), True, None)
        )
    if types.is_null(kind):
        return
    wanted = parse_dtype(contract.dtype) if contract.dtype else None
    if wanted and not wanted.accepts(kind) and (fit := _fit(kind, wanted.read_as)):
        noun = (
            "text"
            if types.is_string(kind)
            else "a value"
            if types.is_temporal(kind)
            else "a number"
        )
        yield rule(
            "dtype", f"with {noun} that is not {contract.dtype}", pandera.Check.eq(True), fit
        )
    if contract.allowed_values is not None:
        texts = [text for text in contract.allowed_values if text is not None]
        allowed = [spelling for text in texts for spelling in _spellings(text, kind)]
        check = pandera.Check.isin(allowed) if allowed else pandera.Check(pd.isna)
        yield rule("allowed_values", f"not among {listed(texts) or 'no values'}", check, _text)
    for name, text in [("min_value", contract.min_value), ("max_value", contract.max_value)]:
        if text is not None:
            lower = name == "min_value"
            bound, prepare = _bound(text, field, lower)
            check = pandera.Check.ge(bound) if lower else pandera.Check.le(bound)
            words = (
                " or not a number"
                if kind in (pa.string(), JSON) and _number(text) is not None
                else ""
            )
            yield rule(name, f"{'below' if lower else 'above'} {text}{words}", check, prepare)
    if (pattern := contract.regex_pattern) is not None:
        whole = anchored(pattern)

        def matches(values: pa.Array) -> pa.Array:
            return pc.match_substring_regex(_text(values), whole)

        yield rule("regex_pattern", f"not matching {pattern}", pandera.Check.eq(True), matches)


def rows_breaking(rules: Sequence[ValueRule], rows: Rows, advance: Advance) -> list[Indices]:
    """Find, for each rule, the numbers of the rows that break it."""
    schema = pandera.DataFrameSchema({str(at): rule.check for at, rule in enumerate(rules)})
    found: list[list[Indices]] = [[np.zeros(0, np.int64)] for _ in rules]

    def as_frame(block: pa.RecordBatch, start: int) -> pd.DataFrame:
        arrays = (rule.prepare(without_nan(block.column(rule.column))) for rule in rules)
        columns = {str(at): pd.arrays.ArrowExtensionArray(array) for at, array in enumerate(arrays)}
        return pd.DataFrame(columns, index=pd.RangeIndex(start, start + block.num_rows))

    # pandera's own environment variables must not be able to open the gate.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        for frame in rows.select(sorted({rule.column for rule in rules})).map_blocks(as_frame):
            try:
                schema.validate(frame, lazy=True, inplace=True)
            except SchemaErrors as errors:
                for name, indices in errors.failure_cases.groupby("column")["index"]:
                    found[int(name)].append(np.sort(indices.to_numpy(np.int64)))
            advance(len(frame))
    return [np.concatenate(parts) for parts in found]


def without_nan(values: pa.Array) -> pa.Array:
    """Replace NaN with null, since to a contract it is a missing value, as it is to pandas."""
    return pc.if_else(pc.is_nan(values), None, values) if types.is_floating(values.type) else values


def _text(values: pa.Array) -> pa.Array:
    """Write values as the text that `allowed_values` and `regex_pattern` are compared with.

    A JSON string is its content, so that a rule on text still holds when its column widens.
    """
    return unquoted(normalized(values.storage)) if values.type == JSON else to_text(values)


def _fit(kind: pa.DataType, wanted: pa.DataType | None) -> Prepare | None:
    """Make a test of whether each value of type `kind` could be of type `wanted`.

    Returns None if single values cannot be to blame for the column's type.
    """
    if types.is_string(kind):
        likes = [wanted] if wanted else [TIMESTAMP, TIMESTAMP_UTC]
        return lambda text: pc.if_else(
            text.is_valid(), reduce(pc.or_, (fits(text, like) for like in likes)), None
        )
    if wanted is None:
        return None
    if types.is_floating(kind) and types.is_integer(wanted):
        return lambda numbers: pc.equal(pc.floor(numbers), numbers)
    if types.is_decimal(wanted) and (
        types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind)
    ):
        return lambda numbers: fits(to_text(numbers), wanted)
    if kind == TIMESTAMP and types.is_date(wanted):
        return lambda times: pc.equal(pc.floor_temporal(times, unit="day"), times)
    return None


def _spellings(text: str, kind: pa.DataType) -> list[str]:
    """List the texts that `to_text` may give for the value that the contract spells as `text`."""
    if types.is_string(kind):
        # The transforms compose the data, and an editor may have saved the contract decomposed.
        return [text, unicodedata.normalize("NFC", text)]
    if types.is_integer(kind):
        text = re.sub(r"\.0+$", "", text)
    value = parse(pa.array([text]), kind)
    return [text if value is None else _text(value)[0].as_py(), *([text] if kind == JSON else [])]


def _number(text: str) -> Decimal | None:
    """Parse text as a number, or return None if it is none or is NaN."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return None if number.is_nan() else number


def _bound(text: str, field: pa.Field, lower: bool) -> tuple[Any, Prepare]:
    """Parse a minimum or maximum for a column, and make the cast that lets its values be compared.

    Raises InputError if the text is no value of the column's type.
    """
    kind, number = field.type, _number(text)
    if kind in (JSON, UUID):
        given = text if kind == JSON else _spellings(text, kind)[0]
        bound, prepare = _bound(given, field.with_type(pa.string()), lower)
        return bound, lambda values: prepare(_text(values))
    if number is not None and types.is_string(kind):
        beyond = pa.scalar("-inf" if lower else "inf")
        return float(number), lambda values: pc.if_else(
            resembles(values, pa.float64()), values, beyond
        ).cast(pa.float64())
    if number is not None and types.is_integer(kind) and number.copy_abs() < 2**63 - 1:
        whole = math.ceil(number) if lower else math.floor(number)
        return whole, lambda values: values.cast(pa.int64())
    if number is not None and types.is_floating(kind):
        return pa.scalar(float(number), kind).as_py(), lambda values: values
    # The comparison is exact, unless the bound has digits that the column cannot hold.
    exact = parse(pa.array([text]), kind)
    if exact is None and types.is_timestamp(kind) and kind.tz:
        naive = parse(pa.array([text]), pa.timestamp(kind.unit))
        exact = naive and naive.cast(kind)
    if exact is not None and types.is_temporal(kind):
        # Times are compared as numbers, since Python's own times have no nanoseconds.
        return comparable(exact)[0].as_py(), comparable
    if exact is not None:
        return exact[0].as_py(), lambda values: values
    if number is not None and (types.is_integer(kind) or types.is_decimal(kind)):
        return float(number), lambda values: values.cast(pa.float64(), safe=False)
    raise InputError(
        f"The contract bounds {quoted(field.name)} by {quoted(text)}, which is not a "
        f"{type_name(kind)} value.",
        "Correct min_value or max_value, or give the column's dtype. Dates are written as "
        "2024-01-31, and numbers as 1234.5.",
    )
