"""ODVS in Dagster. Load `odvs_assets.definitions`, or add assets to Definitions of your own.

orders = Declaration(name="Orders", source="inbox/orders_{version}.csv", key=["order_id"])
defs = dg.Definitions.merge(own_definitions, build_definitions([orders]))

A `dg` project takes declarations from a defs.yaml, through `DatasetsComponent`.
"""

from odvs_assets.build import build_definitions
from odvs_assets.component import DatasetsComponent
from odvs_assets.declarations.load import load_declarations
from odvs_assets.declarations.model import Declaration

__all__ = ["DatasetsComponent", "Declaration", "build_definitions", "load_declarations"]
