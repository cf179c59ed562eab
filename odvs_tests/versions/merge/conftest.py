import pyarrow as pa
import pytest


@pytest.fixture
def put(store):
    """Commit whole columns to a branch of the dataset `d`."""

    def put(branch="main", options=None, **columns):
        options = {"allow_breaking": True, "branch": branch} | (options or {})
        return store.dataset("d").commit(pa.table(columns), **options)

    return put


@pytest.fixture
def base(put, store):
    """Three keyed rows on main, and a branch `b`."""
    put(id=[1, 2, 3], x=list("abc"), y=[10, 20, 30], options={"key": ["id"], "version": "v1"})
    store.branch("d", "b")


@pytest.fixture
def rows(store):
    return lambda revision="d": store.read(revision).to_arrow().to_pydict()
