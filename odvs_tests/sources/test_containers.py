import bz2
import gzip
import hashlib
import io
import lzma
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs import InputError, RejectedError
from odvs_tests.sources.books import archive, workbook

CSV = b"a;b\n1;x\n2;y\n"
TABLE = {"a": [1, 2], "b": ["x", "y"]}
PACKERS = {
    "gzip": gzip.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: archive({"inner": content}),
}


def parquet():
    pq.write_table(pa.table(TABLE), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("packer", PACKERS)
def test_a_packed_file_is_known_by_its_content_and_hashed_as_it_came(read, packer):
    packed = PACKERS[packer](CSV)
    table, report = read(packed, "in.csv")
    (source,) = report.sources
    assert (table.to_pydict(), source.read_options["compression"]) == (TABLE, packer)
    assert (source.size, source.sha256) == (len(packed), hashlib.sha256(packed).hexdigest())


@pytest.mark.parametrize(
    "content",
    [
        b'{"a": 1, "b": "x"}\n{"a": 2, "b": "y"}\n',
        CSV.decode().encode("utf-16"),
        parquet(),
        workbook([["a", "b"], [1, "x"], [2, "y"]]),
        archive({"in.csv": CSV}),
    ],
    ids=["jsonl", "utf-16", "parquet", "xlsx", "zip"],
)
def test_any_format_may_be_packed(read, content):
    assert read(gzip.compress(content), "in.gz")[0].to_pydict() == TABLE


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_every_frame_of_a_file_is_read(read, packer):
    pack = PACKERS[packer]
    assert read(pack(CSV[:6]) + pack(CSV[6:]))[0].to_pydict() == TABLE


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("lost", [1, 9, 40])
def test_a_truncated_packed_file_is_refused(read, packer, lost):
    packed = PACKERS[packer](CSV + b"".join(b"%d;z\n" % n for n in range(99)))
    with pytest.raises(InputError, match=r"in\.bin is a damaged or incomplete"):
        read(packed[:-lost], "in.bin")


def test_a_folder_gives_its_packed_files_under_every_suffix(store, write):
    suffixes = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2"}
    for suffix, packer in suffixes.items():
        write(f"in/a.csv.{suffix}", PACKERS[packer](f"name\n{suffix}\n".encode()))

    store.ingest("in", "d")

    assert sorted(store.read("d").to_arrow()["name"].to_pylist()) == sorted(suffixes)


def test_the_one_table_of_an_archive_is_read_beside_its_readme(read):
    members = {"x/": b"", "x/in.csv": CSV, "__MACOSX/x/._in.csv": b"\0", "README.txt": b"Hello"}
    table, report = read(archive(members), "in.zip")
    assert table.to_pydict() == TABLE
    assert '"x/in.csv" is read and not "README.txt"' in report.warnings[0]


def test_a_file_that_may_be_a_table_is_not_passed_over(read):
    with pytest.raises(InputError, match="--member"):
        read(archive({"codes.csv": CSV, "train.txt": CSV}), "in.zip")


def test_an_archive_of_several_tables_is_refused_until_members_are_named(store, write):
    source = write("in.zip", archive({"2.csv": b"b,a\ny,2\n", "1.csv": b"a,b\n1,x\n"}))
    with pytest.raises(InputError, match="--member"):
        store.ingest(source, "d")
    with pytest.raises(InputError, match=r'no file "3\.csv"'):
        store.ingest(source, "d", member="3.csv")
    result = store.ingest(source, "d", member="*.csv")
    assert store.read("d").to_arrow().to_pydict() == TABLE
    assert [file.read_options["member"] for file in result.sources] == ["1.csv", "2.csv"]
    later = write("in.zip", archive({"1.csv": b"a,b\n1,x\n", "2.csv": b"a,b\noops,y\n"}))
    with pytest.raises(RejectedError, match=r"line 2 of 2\.csv in in\.zip"):
        store.ingest(later, "d")


@pytest.mark.parametrize("name", ["../../up.csv", "/abs.csv", "..", "x" * 300, "a\\b.csv"])
def test_a_members_name_is_no_path(read, tmp_path, name):
    assert read(archive({name: CSV}), "in.zip")[0].to_pydict() == TABLE
    assert not list(tmp_path.rglob("up.csv"))


def test_a_tar_archive_is_refused_by_name(read):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as packed:
        packed.addfile(tarfile.TarInfo("in.csv"))
    with pytest.raises(InputError, match="is a tar archive"):
        read(file.getvalue(), "in.tar.gz")
