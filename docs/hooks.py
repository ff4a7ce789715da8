"""MkDocs hooks that let the same Markdown serve the repository and the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
#: The files outside docs/ that are pages of the site, and their names there.
INCLUDED = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}


def on_files(files, config):
    for source, page in INCLUDED.items():
        text = (ROOT / source).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, **_):
    for source, page in INCLUDED.items():
        markdown = re.sub(rf"\]\((\.\./)?{re.escape(source)}", f"]({page}", markdown)
    # In a table, GitHub needs a backslash before a bar in code, and Python-Markdown would show it.
    return re.sub(r"(?m)^\|.*", lambda row: re.sub("`[^`]*`", _unescaped, row[0]), markdown)


def _unescaped(code):
    return code[0].replace(r"\|", "|")
