"""A grid of text, written as Markdown, LaTeX, HTML or a Word document. Each cell stays text in each."""

import csv
import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from logitkit.errors import DataError
from logitkit.text import printable, spreadsheet_text

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{INFINITY}": r"$\infty$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
} | {sign: "\\" + sign for sign in "&%$#_{}"}


class GridRow(NamedTuple):
    cells: list[str]
    #: A term's first cell is bold, and a level's is indented.
    kind: Literal["term", "level", "plain"] = "plain"


class Grid(NamedTuple):
    header: list[str]
    rows: list[GridRow]
    #: Any headings above the header, and how many columns each stands over.
    spans: Sequence[tuple[str, int]] = ()
    totals: Sequence[GridRow] = ()
    notes: Sequence[str] = ()
    #: So many columns of words come before those of numbers.
    n_labels: int = 1


def as_markdown(grid: Grid) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", printable(cell))

    def cells(row: GridRow) -> list[str]:
        first, *rest = map(escaped, row.cells)
        return [{"term": f"**{first}**", "level": f"\N{EM SPACE}{first}", "plain": first}[row.kind], *rest]

    # Markdown has no cell that spans columns.
    owners = [name for name, width in grid.spans for _ in range(width)] or [""] * len(grid.header)
    header = [escaped(f"{owner} {cell}".strip()) for owner, cell in zip(owners, grid.header)]
    alignments = [":--" if at < grid.n_labels else "--:" for at in range(len(header))]
    lines = [header, alignments, *map(cells, [*grid.rows, *grid.totals])]
    return "".join([*(f"| {' | '.join(own)} |\n" for own in lines), *(f"\n{escaped(own)}\n" for own in grid.notes)])


def as_latex(grid: Grid) -> str:
    """It needs no package."""

    def escaped(cell: str) -> str:
        return printable(cell).translate(str.maketrans(_LATEX))

    def line(row: GridRow) -> str:
        return (r"\quad " if row.kind == "level" else "") + " & ".join(map(escaped, row.cells)) + r" \\"

    width = len(grid.header)
    lines = [rf"\begin{{tabular}}{{{'l' * grid.n_labels:r<{width}}}}", r"\hline"]
    if grid.spans:
        spans = (rf"\multicolumn{{{count}}}{{c}}{{{escaped(name)}}}" for name, count in grid.spans)
        lines.append(" & ".join(spans) + r" \\")
    for rows in filter(None, [[GridRow(grid.header)], grid.rows, grid.totals]):
        lines += [*map(line, rows), r"\hline"]
    # As rows of the table, notes would widen its last column.
    notes = [rf"\par\noindent{{\footnotesize {escaped(own)}\par}}" for own in grid.notes]
    return "\n".join([*lines, r"\end{tabular}", *notes, ""])


def as_html(grid: Grid) -> str:
    """In ASCII and with its styles inline, so that it can be pasted anywhere."""

    def cell(text: str, tag: str = "td", style: str = "text-align:right", width: int = 1) -> str:
        shown = html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
        span = f' colspan="{width}"' if width > 1 else ""
        return f'<{tag}{span} style="padding:3px 10px;{style}">{shown}</{tag}>'

    def line(row: GridRow) -> str:
        style = {"term": "", "level": "font-weight:normal;padding-left:26px", "plain": "font-weight:normal"}[row.kind]
        return cell(row.cells[0], "th", f"text-align:left;{style}") + "".join(map(cell, row.cells[1:]))

    spans = "".join(cell(name, "th", "border-bottom:1px solid" if name else "", width) for name, width in grid.spans)
    parts = [
        ("thead", [*filter(None, [spans]), "".join(cell(own, "th") for own in grid.header)]),
        ("tbody", [*map(line, grid.rows)]),
        ("tbody", [*map(line, grid.totals)]),
        ("tfoot", [cell(own, "td", "font-size:85%;max-width:0", len(grid.header)) for own in grid.notes]),
    ]
    lines = ['<table style="border-collapse:collapse;font-family:sans-serif">']
    for tag, rows in (part for part in parts if part[1]):
        lines += [f'<{tag} style="border-top:1px solid">', *(f"<tr>{own}</tr>" for own in rows), f"</{tag}>"]
    return "\n".join([*lines, "</table>", ""])


def as_docx(grid: Grid) -> bytes:
    try:
        import docx
        from docx.enum.text import WD_ALIGN_PARAGRAPH
        from docx.shared import Inches, Pt
    except ImportError:
        raise DataError("A Word table needs python-docx. Install logitkit with its extra, docx.") from None
    spans = [text for name, count in grid.spans for text in [name, *[""] * (count - 1)]]
    heads = [GridRow(own) for own in (spans, grid.header) if own]
    rows = [*heads, *grid.rows, *grid.totals]
    document = docx.Document()
    table, page = document.add_table(0, len(grid.header), "Table Grid"), document.sections[0]
    # Each column gets the room of its longest cell, on a page that is turned if they need it.
    widths = [16 + 5.6 * min(max(map(len, own)), 30) for own in zip(*(row.cells for row in rows[bool(spans) :]))]
    page.left_margin = page.right_margin = Inches(0.75)
    if sum(widths) > 7 * 72:
        page.page_width, page.page_height = page.page_height, page.page_width
    for column, width in zip(table.columns, widths):
        column.width = Pt(width * min(1, 9.5 * 72 / sum(widths)))
    for number, row in enumerate(rows):
        for at, (cell, text) in enumerate(zip(table.add_row().cells, row.cells)):
            if not text:  # Merging would keep its empty paragraph.
                continue
            paragraph = cell.paragraphs[0]
            run = paragraph.add_run(printable(text))
            run.bold, run.font.size = number < len(heads) or (not at and row.kind == "term"), Pt(9)
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if at >= grid.n_labels else None
            paragraph.paragraph_format.left_indent = Pt(10) if not at and row.kind == "level" else None
    for stop, (_, count) in zip(accumulate(own for _, own in grid.spans), grid.spans):
        merged = table.cell(0, stop - count).merge(table.cell(0, stop - 1))
        merged.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
    for note in grid.notes:
        document.add_paragraph().add_run(printable(note)).font.size = Pt(8)
    document.save(content := io.BytesIO())
    return content.getvalue()


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Numbers keep all their digits, and NaN is an empty cell."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return spreadsheet_text(printable(value))
        return "" if math.isnan(value) else float(value)

    csv.writer(out := io.StringIO(), lineterminator="\n").writerows(map(cell, row) for row in rows)
    return out.getvalue()
