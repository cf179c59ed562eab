"""The names with which an orchestrator reports its own runs, and its commits as their children."""

from odvs.lineage.destination import is_configured
from odvs.lineage.emitter import Emitter
from odvs.lineage.facts import Delivery, as_text
from odvs.lineage.runs import Run, emit_parent, not_sent
from odvs.provenance import Stamp

__all__ = [
    "Delivery",
    "Emitter",
    "Run",
    "Stamp",
    "as_text",
    "emit_parent",
    "is_configured",
    "not_sent",
]
