"""The names with which an orchestrator reports its own runs, and its commits as their children."""

from odvs.lineage.destination import is_configured
from odvs.lineage.emitter import Emitter
from odvs.lineage.facts import RunProgress, timestamp_text
from odvs.lineage.runs import Run, emit_parent, not_sent_warning
from odvs.provenance import RunStamp

__all__ = [
    "Emitter",
    "Run",
    "RunProgress",
    "RunStamp",
    "emit_parent",
    "is_configured",
    "not_sent_warning",
    "timestamp_text",
]
