import glob
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odvs import InputError
from odvs.columnar.workspace import Workspace
from odvs.sources.locations.find import fetch_files, list_files
from odvs.sources.locations.patterns import select
from odvs.sources.locations.uris import public_uri

CLUTTER = [
    ".hidden.csv",
    ".git/a.csv",
    "_SUCCESS",
    "_temporary/0/a.csv",
    "a.csv.crc",
    "~$a.csv",
    "__MACOSX/a.csv",
    "a.csv~",
    "Thumbs.db",
    "copy.tmp/a.csv",
    *(f"c.csv.{end}" for end in ["tmp", "part", "partial", "crdownload", "filepart", "TMP"]),
]


def numbers(store):
    return store.read("d").to_arrow()["n"].to_pylist()


@pytest.mark.parametrize("source", ["in", "in/", "in/**", "in/**/*", "i?/", "./in/../in"])
def test_a_folder_or_glob_reads_data_in_order_of_name_and_no_clutter(store, write, source):
    for number, name in enumerate(["a.csv", "b/c/z.csv", "b/d.csv", "c.csv"]):
        write(f"in/{name}", f"n\n{number}\n")
    for name in CLUTTER:
        write(f"in/{name}", "n\n99\n")
    result = store.ingest(source, "d")
    assert (numbers(store), result.warnings) == ([0, 1, 2, 3], [])
    assert [file.uri for file in list_files(source, store.settings)] == [
        file.uri for file in result.sources
    ]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("in/_a.csv", "in/_a.csv"),
        ("in/_a.csv", "in/_*"),
        ("in/.a.csv", "in/.*"),
        ("in/a.tmp", "*/*.tmp"),
        ("in/_temporary/a.csv", "*/_temporary/*"),
        (".in/a.csv", ".in"),
        ("_in/a.csv", "_in/*.csv"),
        ("in/_id=1/a.csv", "in"),
    ],
)
def test_what_is_named_outright_is_read(store, write, name, source):
    write(name, "n\n1\n")
    assert store.ingest(source, "d").rows == 1


def test_files_that_might_have_been_meant_are_named_when_left_out(store, write):
    for name in ["a.csv", "notes.txt", "_old/b.csv", "README.md", "_SUCCESS"]:
        write(f"in/{name}", "n\n1\n")
    result = store.ingest("in", "d")
    assert result.rows_read == 1
    assert result.warnings == ['Left out 2 files not named as data: "_old/b.csv", "notes.txt".']


def test_a_folder_of_files_without_suffixes_is_read(store, write):
    write("in/000000_0", "n\n1\n")
    write("in/LICENSE", "Free to use.\n")
    store.ingest("in", "d")
    assert numbers(store) == [1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("_SUCCESS", "The folder in has no data file"),
        ("photo.png", 'no data file, only "photo.png"'),
        ("_delta_log/0.json", "holds a Delta Lake table"),
        (".hoodie/hoodie.properties", "holds a Hudi table"),
        ("metadata/v1.metadata.json", "holds an Iceberg table"),
    ],
)
def test_a_folder_that_is_no_set_of_data_files_is_refused(store, write, name, message):
    write(f"in/{name}", "x")
    with pytest.raises(InputError, match=message):
        store.ingest("in", "d")


def test_a_partitioned_export_reads_back_from_its_folder(store):
    frame = pd.DataFrame({"n": [1, 2], "town": ["a/b", "c"]})
    frame.to_parquet("run=[7]", partition_cols=["town"])
    store.ingest("run=[7]", "d")
    assert store.read("d").to_arrow().to_pydict() == frame.to_dict("list")


def test_linked_folders_are_read_once(store, write):
    folder = write("in/b/a.csv", "n\n1\n").parent
    (folder / "loop").symlink_to(folder.parent)
    (folder.parent / "a_link").symlink_to(folder)
    (folder.parent / "c").symlink_to(write("elsewhere/a.csv", "n\n2\n").parent)
    assert [file.uri.split("/in/")[1] for file in store.ingest("in", "d").sources] == [
        "b/a.csv",
        "c/a.csv",
    ]


def test_only_names_listed_files_and_keeps_their_partitions(store, write, tmp_path):
    write("in/day=1/a.csv", "n\n1\n")
    gone = write("in/day=2/a.csv", "n\n2\n")
    only = [list_files("in/*/*.csv", store.settings)[1].uri]
    arguments = "in/*/*.csv", store.settings, Workspace(tmp_path, 1 << 20), only
    assert [(file.path, file.partition) for file in fetch_files(*arguments)] == [
        (gone, {"day": "2"})
    ]
    gone.unlink()
    with pytest.raises(InputError, match="moved or removed"):
        fetch_files(*arguments)


def test_listing_nothing_is_no_error_but_listing_a_url_is(store):
    assert list_files("absent/*.csv", store.settings) == list_files("absent", store.settings) == []
    with pytest.raises(InputError, match="cannot be watched"):
        list_files("http://127.0.0.1/a.csv", store.settings)


def test_a_diff_takes_a_folder_or_glob_that_is_called_like_the_dataset(store, write):
    store.ingest(write("a.csv", "n\n1\n"), "sales")
    write("sales/a.csv", "n\n1\n2\n")
    assert [store.diff("sales", new).added for new in ["sales/", "sales/*", "sales"]] == [1, 1, 0]


def test_a_glob_selects_among_keys_as_pythons_does_on_disk(write):
    names = ["a", "ab", "b.c", "a b", "]"]
    paths = [f"{folder}{name}.x" for folder in ["", "a/", "a/b/", "ab/a/b/"] for name in names]
    for path in paths:
        write(f"root/{path}", "")
    pieces = st.sampled_from(
        ["*", "**", "?", "a", "b", "[ab]", "[!a]*", "a*", "*.x", "a**", "[]]*"]
    )

    @given(st.lists(pieces, min_size=1, max_size=4).map("/".join))
    def check(pattern):
        if not Path("root", pattern).is_dir():
            matches = glob.glob(pattern, root_dir="root", recursive=True)  # noqa: PTH207
            expected = sorted({match for match in matches if match in paths})
            assert list(select(pattern, paths).files) == expected

    check()


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("https://me:SECRET@h:8/a.csv", "https://h:8/a.csv"),
        ("https://SECRET@h/a.csv#access_token=SECRET", "https://h/a.csv"),
        ("https://me:/SECRET/x@h/a.csv", "https://h/a.csv"),
        ("https://me:p@SECRET#1@h/a.csv", "https://h/a.csv"),
        ("https://h/a?format=csv&access_token=SECRET&apiKey=SECRET", "https://h/a?format=csv"),
        ("https://h/a;jsessionid=SECRET/b.csv;JSESSIONID=SECRET?dl=1", "https://h/a/b.csv?dl=1"),
        ("https://h/a?X-Amz-Date=1&X-Amz-Signature=SECRET&versionId=3", "https://h/a?versionId=3"),
        ("https://h/a?sv=2&se=2030&sp=r&sig=SECRET", "https://h/a"),
        ("https://h/a?Expires=1&Signature=SECRET&Key-Pair-Id=K", "https://h/a"),
        ("https:/me:SECRET@h/a?pwd=SECRET", "https:/h/a"),
        (" HTTPS://me:SECRET@h/a", " HTTPS://h/a"),
        ("postgres://me:a@b/c?d#SECRET@h:5/db.s.t", "postgres://h:5/db.s.t"),
        ("postgres://me:12/SECRET@h/db.t", "postgres://h/db.t"),
        ("postgresql://h/db/t?password=a@SECRET&SECRET", "postgresql://h/db/t"),
        ("jdbc:postgresql://h/db?user=me&password=SECRET", "jdbc:postgresql://h/db"),
        ("s3://KEY:a/SECRET@bucket/a.csv", "s3://bucket/a.csv"),
        ("hf_hub://SECRET@o/n?split=a&token=SECRET", "hf_hub://o/n?split=a"),
    ],
)
def test_a_public_uri_has_no_secret(uri, public):
    assert public_uri(uri) == public


@pytest.mark.parametrize(
    ("tail", "kept"),
    [
        ("?code=SECRET", "?"),
        ("?rlkey=SECRET&dl=1", "?dl=1&"),
        ("?token=SECRET", "?"),
        ("?SECRET", "?"),
        (";share=SECRET", ";"),
        ("?format=csv;x=SECRET", "?"),
        ("?id=1AbSECRET", "?"),
        ("?v=0a1b2c3d4e5f6a7b8c9d0eSECRET&year=2024", "?year=2024&"),
        ("?from=https%3A%2F%2Fme%3ASECRET%40h", "?"),
    ],
)
def test_a_digest_stands_for_parameters_that_are_not_plainly_harmless(tail, kept):
    public = public_uri(f"https://h/a{tail}")
    assert re.fullmatch(re.escape(f"https://h/a{kept}") + "withheld=[0-9a-f]{12}", public)
    assert public_uri(public) == public != public_uri(f"https://h/a{tail}".replace("SEC", "OTH"))


@pytest.mark.parametrize(
    "uri",
    [
        "a@b/c?token=1.csv",
        "file:///a@b/c#1.csv",
        "https://h/pkg@1.2/a.csv?format=csv&start_date=2024-01-31&country=de",
        "https://[::1]:8/a;b.csv?id=42&versionId=1AbCdEfGhIjKlMnOpQrStUvWxYz012345",
        "s3://bucket/a@b/??/key=1/#?.csv",
        'postgres://h/db.s."a@b"',
        f"hf://datasets/o/n@{'a1' * 20}/a.csv",
        f"hf_hub://o/n?revision={'a1' * 20}",
    ],
)
def test_a_uri_without_secrets_is_left_as_it_is(uri):
    assert public_uri(uri) == uri


def test_a_url_that_pathlib_has_bent_does_not_show_its_password(store):
    with pytest.raises(InputError, match=r"There is no file https:/127\.0\.0\.1/a\.csv\.\n"):
        store.ingest(Path("https://me:secret@127.0.0.1/a.csv?password=secret"), "d")


def test_a_local_commit_loads_no_network_library(write):
    write("a.csv", "n\n1\n")
    code = (
        "import sys, odvs; odvs.open().ingest('a.csv', 'd');"
        "print(*{'boto3', 'httpx', 'huggingface_hub', 'psycopg'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (run.returncode, run.stdout.strip()) == (0, b"")
