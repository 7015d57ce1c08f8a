"""Imports point one way. Those inside functions count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import softbow

ROOT = Path(softbow.__file__).parent
ARRAY_CODE = ["datasets", "descriptors", "codebooks", "coding", "pooling", "classifiers"]
ABOVE = ["config", "storage", "stages", "cluster", "report", "cli"]
EXCEPTION = ("datasets/arrays.py", "softbow.storage.external")
"""A dataset may be a Zarr array, and only storage touches Zarr."""


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def unit(name):
    """A folder or a module at the top of the package, or else a library."""
    first, *rest = name.removesuffix(".py").replace("/", ".").split(".")
    return rest[0] if first == "softbow" and rest else first


@pytest.fixture(scope="module")
def imports():
    files = ROOT.rglob("*.py")
    return {(file.relative_to(ROOT).as_posix(), name) for file in files for name in imported(file)}


@pytest.fixture(scope="module")
def uses(imports):
    assert EXCEPTION in imports
    uses = {}
    for file, name in imports - {EXCEPTION}:
        if unit(file) != unit(name):
            uses.setdefault(unit(file), set()).add(unit(name))
    return uses


@pytest.mark.parametrize("folder", ARRAY_CODE)
def test_array_code_reaches_no_dask_no_zarr_and_nothing_above_it(uses, folder):
    reached = {folder}
    while more := {used for user in reached for used in uses.get(user, ())} - reached:
        reached |= more
    assert not reached & {"dask", "distributed", "dask_jobqueue", "zarr", *ABOVE}


def test_no_folder_or_module_is_in_a_cycle(uses):
    order = list(TopologicalSorter(uses).static_order())
    assert order.index("storage") < order.index("stages") < order.index("cli")


def test_only_storage_touches_zarr(imports):
    files = {file for file, name in imports if unit(name) == "zarr"}
    assert {unit(file) for file in files - {"stages/tasks.py"}} == {"storage"}  # It only preloads.


def test_dask_is_kept_to_the_cluster_and_one_stage_module(imports):
    files = {file for file, name in imports if unit(name) in ("dask", "distributed")}
    assert {file for file in files if unit(file) != "cluster"} == {"stages/on_dask.py"}
