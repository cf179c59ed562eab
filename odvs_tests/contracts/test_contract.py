import json

import pyarrow as pa
import pytest

from odvs import ContractError, InputError, RejectedError
from odvs.contracts.contract import load_contract
from odvs.sources.csv import blocks

# The rows start on lines 2, 4, 7 and 8: line 5 is empty and line 6 repeats line 4.
SALES = """Order ID,amount,day,kind,paid,at,note
1,1.5,2024-01-01,a,true,2024-01-01T10:00:00Z,"two
lines"
2,-3,2024-06-01,xb,false,2024-06-01T10:00:00Z,Café

2,-3,2024-06-01,xb,false,2024-06-01T10:00:00Z,Café
2,,,,,,
4,NaN,2024-03-01,b,true,,008
"""


def on(name, **rules):
    return {"columns": [{"name": name, **rules}]}


@pytest.fixture
def failures(deliver):
    def failures(text, contract, **options):
        try:
            return deliver(text, contract=contract, dry_run=True, **options).validation.failures
        except ContractError as error:
            return error.validation.failures

    return failures


@pytest.mark.parametrize(
    ("name", "rule", "value", "lines"),
    [
        ("Order ID", "unique", True, [7]),
        ("order_id", "allowed_values", [1, 4.0], [4, 7]),
        ("order_id", "allowed_values", [], [2, 4, 7, 8]),
        ("order_id", "min_value", 1.5, [2]),
        ("order_id", "max_value", 2, [8]),
        ("order_id", "max_value", "1e999999999", []),
        ("amount", "nullable", False, [7, 8]),
        ("amount", "max_null_fraction", 0.49, [7, 8]),
        ("amount", "max_null_fraction", 0.5, []),
        ("amount", "unique", True, []),
        ("amount", "min_value", 0, [4]),
        ("amount", "max_value", 1.5, []),
        ("amount", "allowed_values", [-3], [2]),
        ("amount", "dtype", "int64", [2]),
        ("day", "min_value", "2024-03-01", [2]),
        ("at", "max_value", "2024-03-01", [4]),
        ("paid", "allowed_values", [True], [4]),
        ("kind", "regex_pattern", "a|b", [4]),
        ("kind", "regex_pattern", "^a|b$", [4]),
        ("kind", "regex_pattern", "x", [2, 4, 8]),
        ("kind", "regex_pattern", "^x", [2, 8]),
        ("kind", "dtype", "float64", [2, 4, 8]),
        ("note", "allowed_values", ["Cafe\u0301", "008"], [2]),
    ],
)
def test_a_rule_names_the_source_lines_that_break_it(failures, name, rule, value, lines):
    found = failures(SALES, on(name, **{rule: value}))
    assert [(f.rule, f.count, [sample.place for sample in f.samples]) for f in found] == (
        [(rule, len(lines), [f"line {line} of in.csv" for line in lines])] if lines else []
    )


def test_every_failed_rule_is_reported_and_nothing_is_committed(store, deliver):
    contract = {
        "min_rows": 5,
        "allow_extra_columns": False,
        "columns": [
            {"name": "amount", "min_value": 0, "max_value": 1},
            {"name": "order_id", "dtype": "date"},
            {"name": "days"},
            {"name": "optional", "required": False},
        ],
    }
    with pytest.raises(ContractError) as refusal:
        deliver(SALES, contract=contract)
    assert [(failure.column, failure.rule) for failure in refusal.value.validation.failures] == [
        (None, "min_rows"),
        (None, "allow_extra_columns"),
        ("amount", "min_value"),
        ("amount", "max_value"),
        ("order_id", "dtype"),
        ("days", "required"),
    ]
    assert 'line 4 of in.csv: "-3.0"' in refusal.value.cause
    assert store.datasets() == []


def test_counts_cover_every_block_while_samples_are_few(failures, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)
    text = "n\n" + "".join(f"{n}\n" for n in range(100_000))
    (failure,) = failures(text, on("n", regex_pattern=r"\d*[1-9]"))
    assert (failure.count, len(failure.samples)) == (10_000, 5)
    assert failure.samples[1].to_dict() == {
        "place": "line 12 of in.csv",
        "value": "10",
        "row": {"n": "10"},
    }


def test_bounds_on_large_integers_are_exact(failures):
    (failure,) = failures(f"n\n{2**53}\n{2**53 + 1}\n", on("n", max_value=2**53))
    assert [sample.value for sample in failure.samples] == [str(2**53 + 1)]


@pytest.mark.parametrize("severity", ["warning", "Warning"])
def test_a_warning_is_reported_and_lets_the_commit_through(deliver, severity):
    result = deliver(SALES, contract=on("amount", min_value=0, severity=severity))
    assert (result.status, result.rows) == ("committed", 4)
    assert '"amount" min_value: 1 row below 0' in result.warnings[0]


@pytest.mark.parametrize(
    ("dtype", "text", "kind"),
    [
        ("object", "1", pa.string()),
        ("string", "2024-01-01", pa.string()),
        ("float64", "1", pa.float64()),
        ("Int64", "1", pa.int64()),
        ("long", "1", pa.int64()),
        ("bool", "true", pa.bool_()),
        ("datetime64[ns]", "2024-01-01", pa.date32()),
        ("timestamp", "2024-01-01", pa.timestamp("us")),
        ("time", "10:30:00", pa.time64("us")),
        ("decimal(10, 2)", "1.5", pa.decimal128(10, 2)),
    ],
)
def test_a_dtype_says_how_text_is_read(store, deliver, dtype, text, kind):
    assert deliver(f"v\n{text}\n", contract=on("v", dtype=dtype)).validation.failures == []
    assert store.read("d").to_arrow().schema.types == [kind]


def test_an_increment_is_checked_together_with_the_rows_of_the_head(deliver, failures):
    deliver("id,n\n1,-1\n2,5\n")
    contract = {"min_rows": 3, **on("n", unique=True, min_value=0)}
    found = failures("id,n\n3,5\n", contract, incremental=True)
    assert [(failure.rule, failure.samples[0].place) for failure in found] == [
        ("unique", "line 2 of in.csv"),
        ("min_value", 'the stored row with id="1", n="-1"'),
    ]
    assert failures("id,n\n1,1\n3,6\n", contract, incremental=True, key="id") == []


def test_sorting_does_not_confuse_the_line_numbers(failures):
    (failure,) = failures("n\n3\n2\n1\n", on("n", min_value=2), sort_columns=["n"])
    assert failure.samples[0].place == "line 4 of in.csv"


def test_frames_and_json_records_are_named_by_number(store, failures):
    with pytest.raises(ContractError, match="row 2 of the frame: null"):
        store.dataset("d").commit(pa.table({"n": [1, None]}), contract=on("n", nullable=False))
    (failure,) = failures('[{"n": 1}, {"n": 2}]', on("n", max_value=1), name="in.json")
    assert failure.samples[0].place == "record 2 of in.json"


def test_a_bound_of_another_type_is_refused(deliver):
    with pytest.raises(InputError, match='bounds "day" by "soon"'):
        deliver(SALES, contract=on("day", max_value="soon"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_and_yaml_spell_the_same_contract(write, encoding):
    contract = on("no", nullable=False, allowed_values=["NO", "008", "2024-01-01"], min_value=1.5)
    yaml = """columns:
      - name: no
        nullable: false
        allowed_values: [NO, 008, 2024-01-01]
        min_value: 1.5"""
    for name, text in [("c.json", json.dumps(contract)), ("c.yaml", yaml)]:
        assert load_contract(write(name, text.encode(encoding))) == load_contract(contract)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "min_row: 1", 'min_row: unknown field. Did you mean "min_rows"'),
        ("c.yaml", "columns: [{name: a, nulable: no}]", r"columns\[0\].nulable: unknown field"),
        ("c.yaml", "columns: [{name: a, dtype: money}]", "money is not a type"),
        ("c.yaml", "columns: [{name: a, regex_pattern: (}]", "RE2"),
        ("c.yaml", r"columns: [{name: a, regex_pattern: \Qa}]", "RE2"),
        ("c.yaml", "columns: [{name: a, severity: fatal}]", "severity"),
        ("c.yaml", "columns: [{name: a, max_null_fraction: 5}]", "max_null_fraction"),
        ("c.yaml", "min_rows: 1\nmin_rows: 2", '"min_rows" is given twice'),
        ("c.yaml", "columns: [", "line 1"),
        ("c.yaml", "", "is not a contract"),
        ("c.json", '{"min_rows": 1, "min_rows": 2}', '"min_rows" is given twice'),
        ("c.json", '{"min_rows": 1,}', "line 1"),
    ],
)
def test_a_faulty_contract_is_refused_with_the_cause(write, name, text, message):
    with pytest.raises(InputError, match=message):
        load_contract(write(name, text))


def test_a_missing_contract_is_refused():
    with pytest.raises(InputError, match=r"absent\.yaml cannot be read"):
        load_contract("absent.yaml")


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        ("decimal(10,2)", "1.25", "1.255"),
        ("decimal(10,2)", "1.250", "free"),
        ("decimal(4,2)", "99", "100"),
        ("date", "2024-02-29", "2024-02-30"),
        ("date", "2024-02-29", "0000-01-01"),
        ("date", "2024-02-29", "2024-02-29 10:00:00"),
        ("timestamp", "2024-02-29 10:00", "2024-02-29 25:00:00"),
        ("timestamp", "2024-02-29 10:00:00", "2024-02-29 10:00:00Z"),
        ("timestamptz", "2024-02-29T10:00:00+01:00", "2024-02-29 10:00:00"),
        ("datetime64[ns]", "2024-02-29T10:00Z", "2023-02-29T10:00Z"),
        ("time", "10:30", "10:61"),
        ("Int64", "1.0", "1.5"),
        ("Int64", "1.0", "one"),
        ("int64", "1", "9" * 19),
    ],
)
def test_a_value_that_is_not_of_the_dtype_is_named_by_line(failures, dtype, good, bad):
    (failure,) = failures(f"id,v\n1,{good}\n2,{bad}\n3,\n4,{bad}\n", on("v", dtype=dtype))
    places = [sample.place for sample in failure.samples]
    assert (failure.count, places) == (2, ["line 3 of in.csv", "line 5 of in.csv"])


def test_an_integer_dtype_reads_integers_as_pandas_writes_them(store, deliver):
    deliver("id,v\n1,10.0\n2,\n3,9007199254740993.0\n", contract=on("v", dtype="Int64"))
    values = store.read("d").to_arrow()["v"]
    assert (values.type, values.to_pylist()) == (pa.int64(), [10, None, 2**53 + 1])
    assert deliver("id,v\n1,0.0\n2,\n").schema_version == "1.0"
    with pytest.raises(RejectedError, match='holds "x" on line 3'):
        deliver("id,v\n1,1.0\n2,x\n")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("min_rows:\u00a01\ncolumns: []\n", "Line 1 has a no-break space"),
        ("columns:\n\t- name: a\n", "Line 2 is indented with a tab"),
        ("```yaml\nmin_rows: 1\n```\n", "Line 1 is a code fence"),
        ("columns: [{name: a, min_value: 31/01/2024}]", "written as 2024-01-31"),
    ],
)
def test_a_pasted_or_locally_spelled_contract_is_refused_with_the_cause(
    deliver, write, text, remedy
):
    with pytest.raises(InputError, match=remedy):
        deliver("a\n2024-02-01\n", contract=write("c.yaml", text))
