"""Every example in the docs runs, and the API page is complete."""

import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .runtimes import RUNTIMES

ROOT = Path(__file__).parent.parent
API = (ROOT / "docs/api.md").read_text()
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```(python|sh)", path.read_text())
]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_examples(page):
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if "import onnxruntime" in code and "onnx" not in RUNTIMES:
            continue
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line


def test_guide_shows_the_real_summary():
    model = lk.fit("examples/loans.csv", "default ~ balance + student + log(income)")
    assert model.summary() in (ROOT / "docs/guide.md").read_text()


def api_entries():
    """By public name, the members that the API page lists."""
    blocks = re.findall(r"^::: logitkit\.(\w+)\n(?: +options:\n +members: \[(.*?)\])?", API, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r"\w+", members) for name, members in blocks}


def test_api_page_has_every_public_name():
    entries = api_entries()
    assert sorted(entries) == lk.__all__
    # Model's helpers are in its base class, so all that it defines itself is for users.
    own = {name for name in vars(lk.Model) if not name.startswith("_")}
    assert own <= set(entries["Model"])


def test_signatures_can_be_inspected():
    """Notebooks and editors ask for them, and that evaluates annotations."""
    for name, members in api_entries().items():
        owner = getattr(lk, name)
        for function in filter(inspect.isfunction, [owner, *(getattr(owner, member) for member in members)]):
            assert inspect.signature(function).return_annotation is not inspect.Signature.empty


def test_api_page_lists_only_what_has_a_docstring():
    """mkdocstrings leaves any other member out without a word."""
    for name, members in api_entries().items():
        owner = getattr(lk, name)
        assert owner.__doc__, name
        for member in members:
            assert getattr(owner, member).__doc__, f"{name}.{member}"


def test_tutorial_shows_what_its_page_says(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["tutorial.py"])
    runpy.run_path("examples/tutorial.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert (printed.count("True"), printed.count("False")) == (9, 0)
    figures = [float(figure) for figure in re.findall(r"\d\.\d+", printed)]
    for row in re.findall(r"^\|.*\d\.\d+ \|$", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE):
        for stated in re.findall(r"\| (\d\.\d+)(?= )", row):
            assert any(abs(figure - float(stated)) <= 0.51 * 10 ** (2 - len(stated)) for figure in figures), stated
