from odvs_tests.ingest.conftest import deliver, stored

__all__ = ["deliver", "stored"]
