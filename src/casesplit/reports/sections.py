"""A result's part of a document, and the parts that every document ends with."""

import hashlib
import platform
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TypeVar

from casesplit import __version__
from casesplit.charts.export import plot
from casesplit.charts.forest import pages
from casesplit.charts.immunogenicity import ratio_pages
from casesplit.charts.incidence import BY_ARM
from casesplit.charts.theme import themed
from casesplit.core.errors import InputError
from casesplit.core.prose import capitalised
from casesplit.core.result import Result
from casesplit.core.table import Column, Table, printable
from casesplit.immunogenicity.result import Immunogenicity
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.reports.document import Block, Figure, Heading, Paragraph, as_notes

_Block = TypeVar("_Block", bound=Block)


def within(name: str, block: _Block) -> _Block:
    """With what it belongs to in front of its title."""
    if not name or not isinstance(block, Table | Figure):
        return block
    first_word = block.title.partition(" ")[0]
    title = block.title[0].lower() + block.title[1:] if first_word[1:].islower() else block.title  # not Kaplan-Meier
    return replace(block, title=f"{name}: {title}")


def figures(
    result: Result, names: Sequence[str] | None = None, arms: Sequence[str] = ()
) -> Iterator[Figure | Paragraph]:
    """Those of `names` that the result has, or all, with any labels for the `arms`. One that fails leaves a note."""
    for name in (name for name in (result.charts() if names is None else names) if name in result.charts()):
        try:
            if name == "forest" and (rows := getattr(result.subject_of(name), "efficacy", None)):
                yield from forest(rows)
            elif name == "gmt_ratios" and isinstance(titres := result.subject_of(name), Immunogenicity):
                yield from (Figure.of(themed(chart)) for chart in ratio_pages(titres))
            elif arms and name in BY_ARM:
                yield Figure.of(themed(BY_ARM[name](result.subject_of(name), list(map(printable, arms)))))
            else:
                yield Figure.of(plot(result, name))
        except InputError as error:
            yield _left_out(error)


def forest(rows: EfficacyRows) -> Iterator[Figure | Paragraph]:
    try:
        yield from (replace(Figure.of(themed(chart)), population=rows.population) for chart in pages(rows))
    except InputError as error:
        yield _left_out(error)


def _left_out(error: InputError) -> Paragraph:
    return Paragraph(f"A chart is left out: {error}.", "note")


def tables(result: Result) -> list[Table]:
    """Each has a title, since a number with none tells a reader nothing."""
    return [replace(table, title=table.title or result.title) for table in (*result.tables(), *result.appendix())]


def notes(result: Result, elsewhere: Collection[str] = ()) -> list[Paragraph]:
    """The result's notes, except those that only repeat a paragraph that is printed `elsewhere`."""
    return as_notes(note for note in result.notes() if not note.endswith(tuple(elsewhere)))


def methods(heading: str, paragraphs: Iterable[str]) -> list[Block]:
    distinct = list(dict.fromkeys(paragraphs))
    return [Heading(heading), *map(Paragraph, distinct)] if distinct else []


def checksum(content: bytes | Path) -> str:
    with content.open("rb") if isinstance(content, Path) else BytesIO(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def provenance(recipe: Mapping[str, str], checksums: Mapping[str, str], columns: Mapping[str, str]) -> Iterator[Block]:
    """Short entries of the recipe are facts, and the command and the plan are listed as they were written."""
    listings = {name: text for name, text in recipe.items() if "\n" in text or (text and name == "Command")}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy"))
    facts = [
        ("Software", f"casesplit {__version__}; Python {platform.python_version()}, {libraries}"),
        *((name, text) for name, text in recipe.items() if text and name not in listings),
        *((f"SHA-256 of {name}", digest) for name, digest in checksums.items()),
    ]
    yield Heading("To reproduce this report")
    yield Table.of_facts("", facts)
    if columns:
        data = {"role": [capitalised(role.replace("_", " ")) for role in columns], "heading": list(columns.values())}
        yield Table("Columns read", data, [Column("Used for", "role"), Column("Columns", "heading")])
    for name, text in listings.items():
        yield from (Heading(name, 2), Paragraph(text, "listing"))
