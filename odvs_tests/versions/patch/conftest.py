from odvs_tests.versions.merge.conftest import base, put, rows

__all__ = ["base", "put", "rows"]
