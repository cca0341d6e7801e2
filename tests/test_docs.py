"""The examples run, and the docs' links hold. `make docs` runs their Python blocks."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import bayesspline.pymc
import bayesspline.sklearn

MODULES = bayesspline, bayesspline.pymc, bayesspline.sklearn
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples/figures.py"})
LONG = "pymc_", "gap_filling"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\(([^):#]+)[)#]", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(
            script, id=script.name, marks=[pytest.mark.slow] * script.name.startswith(LONG)
        )
        for script in EXAMPLES
    ],
)
def test_example(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setenv("FIGURES", str(tmp_path))
    runpy.run_path(str(script), run_name="__main__")
    assert list(tmp_path.glob("*.png"))


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: (\w+)", (ROOT / "docs/api.md").read_text(), re.M)
    assert sorted(listed) == sorted(name for module in MODULES for name in module.__all__)


def test_every_public_signature_can_be_inspected():
    for module in MODULES:
        for public in (getattr(module, name) for name in module.__all__):
            for _, function in [(None, public), *inspect.getmembers(public, inspect.isfunction)]:
                assert isinstance(inspect.signature(function), inspect.Signature)
