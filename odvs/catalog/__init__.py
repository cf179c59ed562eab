"""The data catalog behind `store.registry`: entries, search, schema versions, lineage and cards.

This is not the Iceberg catalog, which is in odvs/storage/catalog/. Read api.py first: each of its
methods calls one module here or in odvs/registry/, which holds the database.
"""

from odvs.catalog.api import Catalog
from odvs.catalog.export import Moved
from odvs.catalog.hub.card import Card
from odvs.catalog.hub.repository import Published
from odvs.catalog.lineage_graph import Lineage, LineageEdge, LineageNode
from odvs.catalog.locations import AssetLocation
from odvs.catalog.profile import Bin, ColumnProfile, Profile, ValueCount
from odvs.catalog.rebuild import Rebuilt
from odvs.catalog.schema_versions import KeptMajor, SchemaVersion, Versions
from odvs.catalog.usage import DeclaredQuery, PipelineUse, PipelineUses
from odvs.contracts.constraints import ConstraintError
from odvs.registry.constraints import Constraints, ForeignKey
from odvs.registry.counters import CommitCounts
from odvs.registry.entry import Edits, Entry, EntryConflictError, SchemaField, TermUse
from odvs.registry.glossary import Term
from odvs.registry.search import Facets, Page, Stats

__all__ = [
    "AssetLocation",
    "Bin",
    "Card",
    "Catalog",
    "ColumnProfile",
    "CommitCounts",
    "ConstraintError",
    "Constraints",
    "DeclaredQuery",
    "Edits",
    "Entry",
    "EntryConflictError",
    "Facets",
    "ForeignKey",
    "KeptMajor",
    "Lineage",
    "LineageEdge",
    "LineageNode",
    "Moved",
    "Page",
    "PipelineUse",
    "PipelineUses",
    "Profile",
    "Published",
    "Rebuilt",
    "SchemaField",
    "SchemaVersion",
    "Stats",
    "Term",
    "TermUse",
    "ValueCount",
    "Versions",
]
