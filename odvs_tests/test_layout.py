"""The shape of the source that import-linter's layers leave open."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_module_is_in_an_import_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("odvs", "odvs_assets", "odvs_resources", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "odvs.ingest.spark.read" in imports["odvs.ingest.engine"]

    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
