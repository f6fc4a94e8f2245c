"""A table as text, CSV and LaTeX. What users named stays text in each."""

import csv
import io

from rlrun.core import formats
from rlrun.tools.report.analysis import Cell, Table

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
    }
)


def text_columns(table: Table) -> int:
    """How many columns hold text. They come before those with numbers."""
    return sum(isinstance(table.rows[0][key], str) for key in table.columns)


def text_rows(table: Table) -> list[list[str]]:
    return [[_text(row[key]) for key in table.columns] for row in table.rows]


def as_csv(table: Table) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table.columns)
    writer.writerows([_inert(row[key]) for key in table.columns] for row in table.rows)
    return text.getvalue().encode()


def as_latex(table: Table) -> bytes:
    """A tabular for the booktabs package."""
    alignment = ("l" * text_columns(table)).ljust(len(table.columns), "r")
    heading, *rows = (
        " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"
        for cells in [list(table.columns.values()), *text_rows(table)]
    )
    top = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", heading, r"\midrule"]
    return "\n".join([*top, *rows, r"\bottomrule", r"\end{tabular}", ""]).encode()


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if isinstance(cell, int) else formats.score(cell)


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    looks_like_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if looks_like_formula else cell
