"""The keys of the resources that the ops and sensors use, and opening the store through them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import dagster as dg

import odvs

Context = (
    dg.OpExecutionContext
    | dg.SensorEvaluationContext
    | dg.ScheduleEvaluationContext
    | dg.RunStatusSensorContext
)


@dataclass(frozen=True)
class ResourceKeys:
    """The key of each resource.

    The IO manager `plans` carries a plan from op to op, and `datasets` gives a dataset's rows to
    the team's own assets.
    """

    catalog: str
    object_store: str
    spark: str
    plans: str
    datasets: str

    @property
    def of_store(self) -> set[str]:
        """The keys that an op, sensor or schedule requires in order to call `open_store`."""
        return {self.catalog, self.object_store}


PLAIN_KEYS = ResourceKeys("catalog", "object_store", "spark", "io_manager", "io_manager")
# A component joins a project whose own resources may have the plain keys, and whose own IO manager
# may store nothing but frames.
COMPONENT_KEYS = ResourceKeys(
    "odvs_catalog", "odvs_object_store", "odvs_spark", "odvs_plans", "odvs_datasets"
)


def store_opener(context: Context) -> Callable[[], odvs.Store]:
    """Return a function that opens the store of a context's resources, even once that has ended."""
    resources = context.resources
    keys = COMPONENT_KEYS if hasattr(resources, COMPONENT_KEYS.catalog) else PLAIN_KEYS
    return partial(getattr(resources, keys.catalog).open, getattr(resources, keys.object_store))


def open_store(context: Context) -> odvs.Store:
    """Open the store of an op, sensor or schedule."""
    return store_opener(context)()
