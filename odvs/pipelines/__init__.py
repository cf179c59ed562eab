"""Saved pipelines (`store.pipelines`), which build datasets from other datasets in steps.

Read api.py first, then definition.py. A definition is tied to its inputs in wiring.py, checked in
check.py and stored by save.py. A run (run.py) fixes its inputs to snapshots (inputs.py), runs the
steps (execute.py) and commits their results (build.py). The daemon starts runs through
dispatcher.py.
"""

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
