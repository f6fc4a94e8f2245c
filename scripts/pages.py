"""Writes measurements into the tables of the manual."""

from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_rows(page: Path, header: Sequence[str]) -> list[list[str]]:
    """The cells of the page's table that has this header."""
    lines = page.read_text().splitlines()
    rows = []
    for line in lines[lines.index(table_line(header)) + 2 :]:
        if not line.startswith("|"):
            break
        rows.append([cell.strip() for cell in line[1:-1].split("|")])
    return rows


def replace_table(
    page: Path, header: Sequence[str], rows: Iterable[Sequence[str]], key_columns: int = 1
) -> None:
    """Each row takes the place of the one that starts with the same cells. Other rows stay."""
    old = table_rows(page, header)
    merged = {tuple(row[:key_columns]): row for row in [*old, *rows]}
    lines = page.read_text().splitlines()
    start = lines.index(table_line(header)) + 2
    lines[start : start + len(old)] = map(table_line, merged.values())
    page.write_text("\n".join(lines) + "\n")
