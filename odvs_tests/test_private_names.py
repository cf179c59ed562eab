"""One module for each library uses that library's private names, and the names still exist."""

import ast
import inspect
import re
from functools import cache
from pkgutil import resolve_name

import pytest

from odvs_tests.conftest import ROOT

# Each of those modules, and the classes whose private members it uses.
PRIVATE_MODULES = {
    "odvs/engines/spark/pyspark_private.py": [
        "pyspark.core.context:SparkContext",
        "pyspark.sql:SparkSession",
        "pyspark.sql.classic.dataframe:DataFrame",
    ],
    "odvs/storage/pyiceberg_private.py": [
        "pyiceberg.catalog.glue:GlueCatalog",
        "pyiceberg.catalog.rest:RestCatalog",
        "pyiceberg.catalog.sql:SqlCatalog",
        "pyiceberg.manifest:ManifestWriterV2",
        "pyiceberg.table:Transaction",
    ],
    "odvs_resources/dagster_private.py": [],
}
# Public, despite their spelling.
OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def is_private(name):
    return re.match("_[a-zA-Z]", name) is not None and name not in OF_NAMED_TUPLES


def nodes(tree, *kinds):
    """The statements and attributes of those kinds. Each tree is walked only once."""
    if not hasattr(tree, "walked"):
        tree.walked = [
            node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.Attribute)
        ]
    return [node for node in tree.walked if isinstance(node, kinds)]


def foreign_imports(tree):
    """Map each name that is imported from outside the project to its dotted path."""
    found = {}
    for node in nodes(tree, ast.Import, ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        found |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    return {name: path for name, path in found.items() if not path.startswith("odvs")}


def private_imports(tree):
    return {p for p in foreign_imports(tree).values() if any(map(is_private, p.split(".")))}


def private_members(tree):
    """The private attributes that the code uses, and the private methods that it defines."""
    names = [node.attr for node in nodes(tree, ast.Attribute)]
    for kind in nodes(tree, ast.ClassDef):
        names += [node.name for node in kind.body if isinstance(node, FUNCTIONS)]
    return set(filter(is_private, names))


def defined_members(tree):
    names = {node.attr for node in nodes(tree, ast.Attribute) if is_set_on_self(node)}
    names |= {node.name for node in nodes(tree, *FUNCTIONS)}
    return names | {ast.unparse(node.target) for node in nodes(tree, ast.AnnAssign)}


def is_set_on_self(attribute):
    return isinstance(attribute.ctx, ast.Store) and ast.unparse(attribute.value) == "self"


@cache
def members_of(path):
    """What a library's class has, including what its methods set on an instance."""
    kind = resolve_name(path)
    methods = [m for base in getattr(kind, "__mro__", ()) for m in vars(base).values()]
    used = [m.__code__.co_names for m in methods if inspect.isfunction(m)]
    return set(dir(kind)).union(*used)


def inherited_members(tree):
    """The private members of libraries' classes that subclasses use or override."""
    imports, found = foreign_imports(tree), set()
    for kind in nodes(tree, ast.ClassDef):
        for base in kind.bases if private_members(kind) else ():
            first, dot, rest = ast.unparse(base).partition("[")[0].partition(".")
            if first in imports:
                found |= private_members(kind) & members_of(imports[first] + dot + rest)
    return found


def private_uses(trees):
    """Map each file to the private names of libraries that it uses, if there are some."""
    ours = set().union(*map(defined_members, trees.values()))
    found = {
        name: private_imports(tree) | (private_members(tree) - ours) | inherited_members(tree)
        for name, tree in trees.items()
    }
    return {name: uses for name, uses in found.items() if uses}


def parsed(path):
    return ast.parse((ROOT / path).read_text("utf-8"))


@pytest.mark.parametrize("module", PRIVATE_MODULES)
def test_each_private_name_still_exists(module):
    tree = parsed(module)
    assert private_imports(tree) or private_members(tree)
    for path in private_imports(tree):
        resolve_name(path)
    assert private_members(tree) <= set().union(*map(members_of, PRIVATE_MODULES[module]))


def test_no_other_module_uses_a_private_name_of_a_library():
    packages = ("odvs", "odvs_assets", "odvs_resources")
    paths = {p.relative_to(ROOT).as_posix() for d in packages for p in (ROOT / d).rglob("*.py")}
    assert private_uses({path: parsed(path) for path in paths - PRIVATE_MODULES.keys()}) == {}


def test_imports_attributes_and_overrides_are_all_found():
    source = """
from concurrent.futures._base import Future
import queue
class Stack(queue.Queue):
    def _get(self): return self._own(Future()._state)
    def _own(self, value): return value
"""
    expected = {"concurrent.futures._base.Future", "_state", "_get"}
    assert private_uses({"a.py": ast.parse(source)}) == {"a.py": expected}
