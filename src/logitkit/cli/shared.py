"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_FILE = "Reading text files"

ModelFile = Annotated[Path, typer.Argument(help="A model that `logitkit fit --save` wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Encoding = Annotated[
    str | None, typer.Option(help="Such as gbk, cp1252 or utf-16, if not UTF-8.", rich_help_panel=_FILE)
]
Delimiter = Annotated[
    str | None, typer.Option(help="One character or `tab`, if the first lines do not show it.", rich_help_panel=_FILE)
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="The decimal mark, if the numbers do not show it.", rich_help_panel=_FILE),
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row names the columns.", rich_help_panel=_FILE),
]
