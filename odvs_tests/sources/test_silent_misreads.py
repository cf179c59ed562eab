"""Files that can be read in two ways get a message."""

import pytest

from odvs.errors import InputError
from odvs.settings import load_settings


@pytest.mark.parametrize("mark", [";", "\t"])
@pytest.mark.parametrize("top", ["Length, m;Width, m\n", ""])
def test_commas_in_every_cell_are_not_taken_for_the_separator(read, top, mark):
    text = f"{top}1,5;2,5\n3,5;4,5\n".replace(";", mark)
    with pytest.raises(InputError, match="--delimiter"):
        read(text, header=bool(top))
    table, _ = read(text, header=bool(top), delimiter=mark)
    assert [column.to_pylist() for column in table.columns] == [[1.5, 3.5], [2.5, 4.5]]


def test_faulty_numbers_and_faulty_dates_each_get_their_reason(read):
    _, report = read("n;d\n1.5;2024-02-01\n1,5;13/02/2024\n")
    numbers, dates = report.warnings
    assert numbers.startswith('Column "n" stays text because it has both decimal')
    assert dates.startswith('Column "d" stays text because its dates')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"ODVS_ENV: production\n", "sets ODVS_ENV"),
        (b"set ODVS_ENV=production\n", "sets ODVS_ENV"),
        (b'ODVS_CATALOG_TOKEN="hidden\n', "sets ODVS_CATALOG_TOKEN"),
        ("ODVS_ENV=production\r\n".encode("utf-16-le"), "not UTF-8"),
        (b'ODVS_DATASETS="C:\\new\\tables"\n', "single quotes"),
    ],
)
def test_a_setting_that_cannot_be_read_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_bytes(content)
    with pytest.raises(InputError, match=cause) as refusal:
        load_settings()
    assert "hidden" not in str(refusal.value)


def test_a_faulty_line_for_another_program_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("# ODVS_HOME\nOTHER: 1\nODVS_ICEBERG_DB=sales\n")
    assert load_settings().iceberg_db == "sales"
