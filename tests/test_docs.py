"""Every example in the docs runs."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from logitkit.cli.app import app

ROOT = Path(__file__).parent.parent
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
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line


def test_tutorial_shows_what_its_page_says(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["tutorial.py"])
    runpy.run_path("examples/tutorial.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert (printed.count("True"), printed.count("False")) == (9, 0)
    figures = [float(figure) for figure in re.findall(r"\d\.\d+", printed)]
    for row in re.findall(r"^\|.*\d\.\d+ \|$", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE):
        for stated in re.findall(r"\| (\d\.\d+)(?= )", row):
            assert any(abs(figure - float(stated)) <= 0.51 * 10 ** (2 - len(stated)) for figure in figures), stated
