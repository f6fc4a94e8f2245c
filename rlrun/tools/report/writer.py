"""Writes a report: one self-contained page, and its tables and figures as files beside it."""

import base64
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2

from rlrun.core.files import write_atomically, write_json
from rlrun.launch.jobs import folder_name
from rlrun.tools.report import tables
from rlrun.tools.report.analysis import Section
from rlrun.tools.report.plots import draw_section


def files_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_files")


def as_plain(sections: Sequence[Section]) -> dict[str, object]:
    return {"environments": [section.plain() for section in sections]}


def write_report(sections: Sequence[Section], page: Path) -> None:
    folder = files_folder(page)
    folder.mkdir(exist_ok=True)
    write_json(folder / "report.json", as_plain(sections))
    embedded = []
    for section in sections:
        stem, pictures = folder_name([section.environment]), draw_section(section)
        files = {f"{name}.svg": svg for name, svg in pictures.items()}
        for table in section.tables:
            if table.rows:
                files |= {
                    f"{table.key}.csv": tables.as_csv(table),
                    f"{table.key}.tex": tables.as_latex(table),
                }
        for name, data in files.items():
            write_atomically(folder / f"{stem}_{name}", data)
        embedded.append({name: base64.b64encode(svg).decode() for name, svg in pictures.items()})

    runs = [row for section in sections for row in section.tables[-1].rows]
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)
    html = template.render(
        sections=list(zip(sections, embedded, strict=True)),
        total=len(runs),
        unfinished=sum(row["status"] != "finished" for row in runs),
        text_columns=tables.text_columns,
        text_rows=tables.text_rows,
    )
    write_atomically(page, html.encode())
