"""`store.pipelines`: derived datasets, made by steps that call applications."""

from odvs.pipelines.api import Pipelines
from odvs.pipelines.applications import Application, ApplicationInfo, Context, ExecuteSQL
from odvs.pipelines.definition import (
    Definition,
    DefinitionError,
    Output,
    Reading,
    Schedule,
    Step,
    read_yaml,
)
from odvs.pipelines.dispatcher import Dispatcher
from odvs.pipelines.results import (
    Checked,
    Pipeline,
    PipelineRun,
    Preview,
    Published,
    Rebuilt,
    Status,
)

__all__ = [
    "Application",
    "ApplicationInfo",
    "Checked",
    "Context",
    "Definition",
    "DefinitionError",
    "Dispatcher",
    "ExecuteSQL",
    "Output",
    "Pipeline",
    "PipelineRun",
    "Pipelines",
    "Preview",
    "Published",
    "Reading",
    "Rebuilt",
    "Schedule",
    "Status",
    "Step",
    "read_yaml",
]
