import pytest


@pytest.fixture
def deliver(store, write):
    """Ingest text into dataset `d`, and check that the report accounts for every row."""

    def deliver(content, name="in.csv", **options):
        result = store.ingest(write(name, content), "d", skip_benchmark=True, **options)
        dropped = result.duplicates + result.empty_rows + result.stale_rows
        assert result.rows_read == result.rows_kept + dropped
        return result

    return deliver


@pytest.fixture
def stored(store):
    """The rows of a revision, as tuples."""

    def stored(revision="d"):
        return [tuple(row.values()) for row in store.read(revision).to_arrow().to_pylist()]

    return stored
