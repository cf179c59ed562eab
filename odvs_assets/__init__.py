"""ODVS in Dagster. Load `odvs_assets.definitions`, or add assets to Definitions of your own.

orders = Declaration(name="Orders", source="inbox/orders_{version}.csv", key=["order_id"])
defs = dg.Definitions.merge(own_definitions, build_definitions([orders]))

A `dg` project takes declarations from a defs.yaml, through `DatasetsComponent`.
"""

from importlib.util import find_spec

from odvs import extras

if extras.DAGSTER.installed:
    from odvs_assets.build import build_definitions
    from odvs_assets.component import DatasetsComponent
    from odvs_assets.declarations.load import load_declarations
    from odvs_assets.declarations.model import Declaration
elif find_spec("dagster"):
    # Dagster imports this package, as an entry point, when it loads any `dg` project. An error now
    # would break the project of a team that has installed only the base beside its own Dagster.
    def __getattr__(name: str) -> object:
        """Raise MissingExtraError for a public name."""
        if name in __all__:
            extras.DAGSTER.require()
        raise AttributeError(f"module 'odvs_assets' has no attribute {name!r}")
else:
    extras.DAGSTER.require()

__all__ = ["DatasetsComponent", "Declaration", "build_definitions", "load_declarations"]
