"""The asset checks under which Dagster shows the contracts of the IO manager's assets."""

from collections.abc import Iterable

import dagster as dg

import odvs
from odvs.orchestration import quoted, timeline
from odvs_resources.asset_metadata import dataset_of, plain
from odvs_resources.checks import CONTRACT, contract_result
from odvs_resources.io_manager.inputs import branch_to_read
from odvs_resources.io_manager.resource import OdvsIOManager, as_failure


def contract_checks(assets: Iterable[object]) -> list[dg.AssetChecksDefinition]:
    """Define the asset check `contract` for each of these assets whose metadata has a contract.

    A commit that breaks its contract is refused with or without the check. Dagster's UI shows only
    checks that are defined, and an IO manager cannot define one.
    """
    return [
        _contract_check(spec, asset.get_io_manager_key_for_asset_key(spec.key))
        for asset in assets
        if isinstance(asset, dg.AssetsDefinition) and asset.is_materializable
        for spec in asset.specs
        if plain(spec.metadata, CONTRACT)
    ]


def _contract_check(spec: dg.AssetSpec, resource: str) -> dg.AssetChecksDefinition:
    """Define the check of one asset, which the IO manager under the key `resource` stores."""

    @dg.asset_check(
        asset=spec.key,
        name=CONTRACT,
        description="The rows keep the dataset's contract. If not, nothing is committed.",
        required_resource_keys={resource},
    )
    def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        manager, dataset = getattr(context.resources, resource), dataset_of(spec.key, spec.metadata)
        with as_failure():
            if not isinstance(manager, OdvsIOManager):
                raise odvs.InputError(f"The resource {quoted(resource)} is no OdvsIOManager.")
            if (history := timeline(manager.open(), dataset)) is None:
                raise odvs.NotFoundError(f"There is no dataset {quoted(dataset)} to check.")
            branch = branch_to_read(history, manager.branch_in(context.op_execution_context))
            contract = plain(spec.metadata, CONTRACT)
            return contract_result(history.verdict(history.branches[branch], contract))

    return check
