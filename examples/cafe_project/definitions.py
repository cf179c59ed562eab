"""A team's own Dagster project, whose assets ODVS stores. docs/guides/own-assets.md runs it."""

from pathlib import Path

import dagster as dg
import pandas as pd

from odvs_resources import OdvsIOManager, contract_checks

EXAMPLES = Path(__file__).parent.parent
TAX_RATE = 0.10
days = dg.DailyPartitionsDefinition(start_date="2024-03-01", end_date="2024-03-06")


@dg.asset(
    partitions_def=days,
    metadata={
        "partition_expr": "ordered_at",
        "key": ["order_id"],
        "contract": str(EXAMPLES / "app_orders_contract.yaml"),
    },
)
def orders(context: dg.AssetExecutionContext) -> pd.DataFrame:
    """One day's orders from the cafe's app."""
    file = EXAMPLES / "app_orders" / f"{context.partition_key}.csv"
    return pd.read_csv(file, parse_dates=["ordered_at"]).drop_duplicates()


@dg.asset(
    partitions_def=days,
    backfill_policy=dg.BackfillPolicy.single_run(),
    metadata={"partition_expr": "day", "key": ["day", "item"]},
)
def item_sales(orders: pd.DataFrame) -> pd.DataFrame:
    """What each item took on each day, and the tax on that."""
    dated = orders.assign(day=orders.ordered_at.dt.date)
    sales = dated.groupby(["day", "item"], as_index=False).amount.sum().round({"amount": 2})
    return sales.assign(tax=(sales.amount * TAX_RATE).round(2))


@dg.asset(
    ins={"item_sales": dg.AssetIn(metadata={"columns": ["day", "tax"]})},
    metadata={"key": ["day"]},
)
def tax_due(item_sales: pd.DataFrame) -> pd.DataFrame:
    """The tax that is due for each day so far."""
    return item_sales.groupby("day", as_index=False).tax.sum().round({"tax": 2})


assets = [orders, item_sales, tax_due]
defs = dg.Definitions(
    assets=assets,
    asset_checks=contract_checks(assets),
    resources={"io_manager": OdvsIOManager()},
    # The steps are short, so a process for each would only repeat the imports.
    executor=dg.in_process_executor,
)
