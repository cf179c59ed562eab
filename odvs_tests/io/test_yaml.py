"""The same YAML means the same in a contract, a pipeline and a declaration."""

import pytest

import odvs
from odvs.contracts.contract import load_contract
from odvs.pipelines.definition import as_definition
from odvs_assets import load_declarations


def contract(write, items):
    path = write("a.yaml", "min_rows: 0\n\ncolumns:\n" + items("name", "regex_pattern", ""))
    return [(column.name, column.regex_pattern) for column in load_contract(path).columns]


def pipeline(write, items):
    path = write(
        "a.yaml", "name: a\nsteps: [{name: a}]\npublishes:\n" + items("dataset", "description", "")
    )
    return [(output.dataset, output.description) for output in as_definition(path)[0].publishes]


def declaration(write, items):
    path = write("a.yaml", "name: a\n\ndeliveries:\n" + items("version", "message", "source: a, "))
    return [(one.version, one.message) for one in load_declarations(path.parent)[0].deliveries]


@pytest.fixture(params=[contract, pipeline, declaration])
def read(request, write):
    """Read a list that starts on line 4, with a format's own fields in place of NAME and TEXT."""

    def read(text):
        def items(name, other, required):
            return text.replace("NAME", required + name).replace("TEXT", other)

        return request.param(write, items)

    return read


def test_a_value_is_read_as_it_is_spelled(read):
    words = ["no", "NO", "on", "1.10", "010", "0x1F", "1_000", "1e3", "12:30", "2024-03-01", "12"]
    words += ["NULL", "True", "=", "<<"]
    text = "".join(f"- {{NAME: n{at}, TEXT: {word} }}\n" for at, word in enumerate(words))

    assert [value for _, value in read(text)] == words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- {NAME: a, TEXT: }\n- {NAME: b, TEXT: ~}", [("a", None), ("b", None)]),
        ("- {NAME: a, TEXT: null}\n- {NAME: b, TEXT: 'null'}", [("a", None), ("b", "null")]),
        ("- {NAME: a, TEXT: &t x}\n- {NAME: b, TEXT: *t}", [("a", "x"), ("b", "x")]),
        ("- &a {NAME: a, TEXT: x}\n- {NAME: b, <<: *a}", [("a", "x"), ("b", "x")]),
        ("- &a {NAME: a, TEXT: x}\n- {<<: *a, NAME: b, TEXT: ~}", [("a", "x"), ("b", None)]),
        (
            "- &a {NAME: a, TEXT: x}\n- &b {<<: *a, NAME: b, TEXT: y}\n- {<<: [*b, *a], NAME: c}",
            [("a", "x"), ("b", "y"), ("c", "y")],
        ),
    ],
)
def test_nulls_aliases_and_merges(read, text, expected):
    assert read(text) == expected


def bomb(form):
    levels = (f"&a{n + 1} " + form % ", ".join([f"*a{n}"] * 9) for n in range(30))
    return f"- [&a0 {{k: v}}, {', '.join(levels)}]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- {NAME: a, TEXT: x,\n   TEXT: y}", r'line 5: "\w+" is given twice'),
        ("- {1: a, '1': b}", 'line 4: "1" is given twice'),
        ("- {[a]: b}", "line 4: a key must be text"),
        ("- *nowhere", "line 4: found undefined alias"),
        ("- &a [*a]", "line 4: an alias lies within its own anchor"),
        (bomb("[%s]"), "line 4: the aliases stand for too much"),
        (bomb("{<<: [%s]}"), "line 4: the aliases stand for too much"),
        ("- {<<: a}", "line 4: .*expected a mapping"),
        ("- " + "[" * 600, "line 4: it is nested too deeply"),
        ("- !!python/name:os.getcwd ''", "line 4: could not determine a constructor"),
        ("- !!timestamp x", "line 4: the value does not fit"),
        ("- a\0", "line 4: it has a control character"),
        ('- "\\UFFFFFFFF"', "line 4: it has an escape"),
        ("- a\n---\n- b", "line 5: expected a single document"),
        ("\t- a", r"(?s)line 4: .*Line 4 is indented with a tab"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_its_file_and_line(read, text, cause):
    with pytest.raises(odvs.InputError, match=cause) as error:
        read(text)

    assert "a.yaml" in str(error.value)
