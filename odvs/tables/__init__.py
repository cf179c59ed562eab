"""`store.table`: creating, altering, inspecting, renaming and dropping tables.

Read `api.py` first: each of its methods leads to the file that does the work.
"""

from odvs.tables.api import Tables
from odvs.tables.results import Dropped, Renamed, TableCommit, TableInfo, TableSummary

__all__ = ["Dropped", "Renamed", "TableCommit", "TableInfo", "TableSummary", "Tables"]
