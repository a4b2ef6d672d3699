"""The code in the manual and in the docstrings runs, and the package holds what it says."""

import doctest
import importlib.util
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import wdro

ROOT = Path(__file__).parents[1]
NEEDS = {
    "wdro.distribution.lazy_arrays": "dask",
    "wdro.transport.gan": "torch",
    "wdro.distribution.partitioned": "dask",
}
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", BLOCKS)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "manual"}
    for block in BLOCKS[page]:
        exec(compile(block, page, "exec"), namespace)
    assert len(namespace) > 2


def test_the_examples_in_docstrings():
    names = [module.name for module in pkgutil.walk_packages(wdro.__path__, "wdro.") if module.name != "wdro.__main__"]
    modules = [importlib.import_module(name) for name in names if importlib.util.find_spec(NEEDS.get(name, "wdro"))]
    results = [doctest.testmod(module, optionflags=doctest.ELLIPSIS) for module in modules]
    assert sum(result.attempted for result in results) > 50
    assert not any(result.failed for result in results)


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    found = [module.name for module in pkgutil.walk_packages(wdro.__path__, "wdro.") if module.ispkg]
    assert sorted(listed) == sorted(["wdro", *found])


def test_public_names_load_on_first_use():
    assert all(getattr(wdro, name) is not None for name in wdro.__all__)
    script = "import sys, wdro; wdro.w2project; print({'cvxpy', 'torch', 'ot', 'dask'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "set()\n"
    )
