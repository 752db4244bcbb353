"""A report's content, in reading order, before it becomes HTML or Word."""

import datetime
import hashlib
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

from casesplit import __version__
from casesplit.charts.export import plot, render
from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.core.table import Table, printable
from casesplit.reports.bundles import bundle

PICTURE_SCALE = 2  # sharp in print, and drawn in half the time of a journal's
_REPEATS = {"share"}  # charts that show nothing new beside the others


@dataclass(frozen=True)
class Figure:
    """`content` is SVG or PNG. The title is drawn within it, and also serves those who cannot see it."""

    title: str
    content: bytes


@dataclass(frozen=True)
class Section:
    heading: str
    tables: Sequence[Table]
    figures: Sequence[Figure]
    notes: Sequence[str]


@dataclass(frozen=True)
class Document:
    """`record` and `listings` are what reproduces it: short facts, and longer texts such as the plan."""

    title: str
    byline: str
    notice: str
    conclusions: Sequence[str]
    sections: Sequence[Section]
    methods: Sequence[str]
    record: Table
    listings: Mapping[str, str]


def document(result: Result, picture: str, inputs: Mapping[str, bytes | Path], command: str) -> Document:
    """`picture` is the suffix of the format to draw the charts in."""
    whole = bundle(result)
    methods = whole.methods()
    drawn: set[str] = set(_REPEATS)
    sections = [_section(part, picture, drawn, methods) for part in whole.parts]
    recipe = {"Command": command, **whole.recipe()}
    listings = {name: text for name, text in recipe.items() if "\n" in text or (text and name == "Command")}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy"))
    record = [
        ("Software", f"casesplit {__version__}; Python {platform.python_version()}, {libraries}"),
        *((name, text) for name, text in {"Seed": "none needed", **recipe}.items() if text and name not in listings),
        *((f"SHA-256 of {name}", _checksum(content)) for name, content in inputs.items()),
    ]
    return Document(
        printable(whole.title),
        f"casesplit {__version__}, {datetime.date.today().isoformat()}",
        whole.notice,
        [printable(part.summary()) for part in whole.parts],
        sections,
        list(map(printable, methods)),
        Table.of_facts("", record),
        {printable(name): "\n".join(map(printable, text.splitlines())) for name, text in listings.items()},
    )


def _section(result: Result, picture: str, drawn: set[str], methods: Sequence[str]) -> Section:
    notes = [note for note in result.notes() if not note.endswith(tuple(methods))]
    figures = []
    for name in (name for name in result.charts() if name not in drawn):
        drawn.add(name)
        try:
            chart = plot(result, name)
        except InputError as error:
            notes.append(f"A chart is left out: {error}.")
        else:
            figures.append(Figure(str(chart.title["text"]), render(chart, picture, scale=PICTURE_SCALE)))
    return Section(
        printable(result.title), [*result.tables(), *result.appendix()], figures, list(map(printable, notes))
    )


def _checksum(content: bytes | Path) -> str:
    with content.open("rb") if isinstance(content, Path) else BytesIO(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
