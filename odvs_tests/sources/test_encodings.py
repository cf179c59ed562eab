import pytest

from odvs import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("header", ["né", "売上一"])
def test_utf8_and_text_with_a_byte_order_mark_need_no_option(read, encoding, header):
    table, report = read(f"{header},b\nCafé 😀,2\n".encode(encoding))
    assert (table.to_pydict(), report.warnings) == ({header: ["Café 😀"], "b": [2]}, [])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Café", "cp1252"), ("Café", "mac-roman"), ("Dvořák", "cp1250"), ("東京", "cp932")],
)
def test_a_code_page_is_refused_until_it_is_named_and_then_remembered(
    cli, store, write, text, encoding
):
    def ingest(number, *options):
        source = write("in.csv", f"id,name\r\n{number},{text}\r\n".encode(encoding))
        return cli("ingest", "--source", source, "--dataset-name", "d", "--incremental", *options)

    refused = ingest(1)
    assert (refused.status, "--encoding cp1252" in refused.err) == (2, True)
    assert (ingest(1, "--encoding", encoding).status, ingest(2).status) == (0, 0)
    assert store.read("d").to_arrow()["name"].to_pylist() == [text, text]


@pytest.mark.parametrize(
    "text", ["a,b\n" + "1,x\n" * 50_000 + "2,Café\n", "Café\n\na,b\n1,x\n"], ids=len
)
def test_one_byte_anywhere_that_is_not_utf8_is_refused(read, text):
    with pytest.raises(InputError, match="is not UTF-8 text"):
        read(text.encode("cp1252"))


def test_a_guessed_separator_is_not_remembered(store, write):
    store.ingest(write("in.csv", "a;b\nCafé;1\n"), "d")
    assert store.info("d").rules["delimiter"] is None


@pytest.mark.parametrize(
    ("given", "later", "text"),
    [
        ("cp1252", "utf-8", "Crème"),
        ("cp1252", "utf-8", "Álvaro"),
        ("cp1252", "utf-16-le", "Crème"),
        ("utf-16-le", "utf-8", "Cream"),
        ("utf-16-le", "cp1252", "Crème"),
        # These bytes are valid UTF-8 too.
        ("gbk", "gbk", "目录"),
    ],
)
def test_a_remembered_encoding_garbles_no_later_file(store, write, read, given, later, text):
    store.ingest(write("old.csv", "a\nCafé\n".encode(given)), "d", encoding=given)
    content = f"a\n{text}\n".encode(later)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert read(content, encoding=later)[0].to_pydict() == {"a": [text]}


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("in.csv", b"a\nCream\n", "Cream"),
        ("in.csv", "a\nCrème\n".encode("utf-8-sig"), "Crème"),
        ("in.csv", "a\nCrème\n".encode("utf-16"), "Crème"),
        ("in.jsonl", '{"a": "Crème"}'.encode(), "Crème"),
        ("in.jsonl", '{"a": "Crème"}'.encode("cp1252"), "Crème"),
    ],
)
def test_a_file_with_one_reading_is_read_despite_a_remembered_encoding(
    store, write, read, name, content, text
):
    store.ingest(write("old.csv", "a\nCafé\n".encode("cp1252")), "d", encoding="cp1252")
    assert read(content, name)[0].to_pydict() == {"a": [text]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "is empty"),
        (b"\xef\xbb\xbf", {}, "is empty"),
        (b"\xef\xbb\xbf\n \n", {}, "is empty"),
        (b"a,b\n", {"encoding": "klingon"}, "no encoding called"),
        (b"a\n\x81\n", {"encoding": "cp1252"}, "Line 2 of in.csv is not cp1252 text"),
        (b"a\n\xe9\n", {"encoding": "utf-8"}, "Line 2 of in.csv is not UTF-8 text"),
        ("a\né\n".encode() + b"\xe9\n", {}, "Line 3 of in.csv is not UTF-8 text"),
        ("a\n1\n".encode("utf-16")[:-1], {}, "Line 2 of in.csv is not utf-16 text"),
        (bytes(range(256)) * 4, {}, "is binary data"),
        (bytes(500), {}, "is binary data"),
        (b"%PDF-1.7\n", {}, "is a PDF document"),
        (b"<!DOCTYPE html>\n<p>Not found", {}, "is HTML or XML"),
        (b"a,b\n", {"source_type": "excel"}, "is not a workbook"),
        (b"a,b\n", {"source_type": "avro"}, "no source type"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_is_not_text_is_refused_with_the_cause(staged, content, options, message):
    with pytest.raises(InputError, match=message):
        staged(content, **options)


@pytest.mark.parametrize("cells", [["\0\0x\0"], ["x\0"], ["xy\0", "z"], ["\0", "a\0"]])
def test_a_zero_byte_in_a_cell_is_kept(read, cells):
    assert read("\n".join(["a", *cells, ""]))[0].to_pydict() == {"a": cells}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("header", ["a", "имя", "中"])
def test_wide_text_without_a_mark_is_refused_until_it_is_named(read, encoding, header):
    content = f"{header}\nx\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding utf-16-le"):
        read(content)
    assert read(content, encoding=encoding)[0].to_pydict() == {header: ["x"]}
