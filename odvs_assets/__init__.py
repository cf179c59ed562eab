"""ODVS in Dagster. Load `odvs_assets.definitions`, or add assets to Definitions of your own.

orders = Declaration(name="Orders", source="inbox/orders_{version}.csv", key=["order_id"])
defs = dg.Definitions.merge(own_definitions, build_definitions([orders]))
"""

from odvs import extras

extras.DAGSTER.require()

from odvs_assets.build import build_definitions
from odvs_assets.declarations.load import load_declarations
from odvs_assets.declarations.model import Declaration

__all__ = ["Declaration", "build_definitions", "load_declarations"]
