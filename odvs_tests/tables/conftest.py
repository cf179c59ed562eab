import pyarrow as pa
import pytest

import odvs

ROWS = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int32()),
        "city": ["Oslo", "Lima", "Oslo"],
        "amount": pa.array([1.5, 2.0, 4.0], pa.float32()),
        "note": ["a", None, "c"],
    }
)


@pytest.fixture
def store(backend):
    return odvs.open()


@pytest.fixture
def sales(store):
    """Two versions, the second with a position delete."""
    first = ROWS.set_column(3, "note", pa.array(["a", "b", "c"]))
    store.dataset("Sales").commit(first, version="v0", key=["id"], description="Tills")
    store.dataset("Sales").commit(ROWS, version="v1")
    return store
