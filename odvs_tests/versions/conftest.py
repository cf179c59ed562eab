import pytest


@pytest.fixture
def faults(shared_data):
    return shared_data / "faults"
