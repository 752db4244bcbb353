"""A report's content, in reading order, before it takes a format."""

import datetime
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

from casesplit import __version__
from casesplit.charts.export import as_svg
from casesplit.core.content import Advice
from casesplit.core.table import Column, Table, printable, shortened

OPEN, CLOSED = "Open", "Closed (unblinded)"
_PICTURE_SCALE = 2  # sharp in print, and drawn in half the time of a journal's


@dataclass(frozen=True)
class Heading:
    text: str
    level: Literal[1, 2] = 1


@dataclass(frozen=True)
class Paragraph:
    """A lead is a conclusion, a notice says who may read on, and a listing keeps its lines."""

    text: str
    style: Literal["body", "lead", "notice", "note", "listing"] = "body"

    @property
    def lines(self) -> list[str]:
        return list(map(printable, self.text.splitlines() if self.style == "listing" else [self.text]))


@dataclass(frozen=True, eq=False)
class Picture:
    """A chart, drawn once however many documents and formats hold it."""

    spec: Mapping[str, Any]
    _svgs: dict[bool, str] = field(default_factory=dict)

    def svg(self, *, fonts_here: bool = True) -> str:
        if fonts_here not in self._svgs:
            self._svgs[fonts_here] = as_svg(self.spec, fonts_here=fonts_here)
        return self._svgs[fonts_here]

    @cached_property
    def png(self) -> bytes:
        import vl_convert

        return vl_convert.svg_to_png(self.svg(), scale=_PICTURE_SCALE)

    def pixels(self) -> tuple[float, float]:
        size = re.search(r'width="([\d.]+)" height="([\d.]+)"', self.svg())
        assert size is not None
        return float(size[1]), float(size[2])


@dataclass(frozen=True)
class Figure:
    title: str
    picture: Picture
    footnotes: Sequence[str] = ()
    number: str = ""
    population: str = ""

    @classmethod
    def of(cls, chart: Any) -> "Figure":
        """The chart's own title becomes the caption, and its subtitles the footnotes."""
        spec = chart.to_dict(validate=False)
        title = spec.pop("title")
        spec["config"]["padding"] = 4
        sentences = [f"{line.rstrip('.')}." for line in title.get("subtitle", []) if line]
        return cls(title["text"], Picture(spec), [" ".join(sentences)] if sentences else [])

    @property
    def caption(self) -> str:
        return printable(f"Figure {self.number}  {self.title}" if self.number else self.title)


Block: TypeAlias = Heading | Paragraph | Table | Figure
_Numbered = TypeVar("_Numbered", Table, Figure)


def for_report(notes: Iterable[str]) -> list[str]:
    """The notes, less the advice, which is for whoever runs the program.

    Sift notes before rewording them, since that makes plain strings.
    """
    return [note for note in notes if not isinstance(note, Advice)]


def as_notes(texts: Iterable[str]) -> list[Paragraph]:
    return [Paragraph(text, "note") for text in for_report(texts)]


def label_of(block: Table | Figure) -> str:
    return f"{'Table' if isinstance(block, Table) else 'Figure'} {block.number}"


@dataclass(frozen=True, kw_only=True)
class Document:
    """With a `cover` of facts, it opens on a title page and its contents. `source` names what it was made from."""

    title: str
    blocks: Sequence[Block]
    unblinded: bool
    date: datetime.date
    study: str = ""
    protocol: str = ""
    cut: datetime.date | None = None
    source: str = ""
    notice: str = ""
    rehearsal: bool = False
    cover: Table | None = None
    titled: bool = True
    paper: str = "a4"

    @property
    def marking(self) -> str:
        if self.rehearsal:
            return "Rehearsal: shuffled arms"
        return CLOSED if self.unblinded else OPEN

    @property
    def header(self) -> list[tuple[str, str]]:
        """The lines at the top of every page, each with a left and a right end."""
        study = ": ".join(filter(None, [self.protocol, self.study]))
        cut = f"Data cut: {self.cut}" if self.cut else ""
        return [(printable(study or self.title), self.marking), (printable(self.title if study else ""), cut)]

    @property
    def footer(self) -> str:
        return printable(f"casesplit {__version__}" + (f". Source: {self.source}" if self.source else ""))

    def contents(self) -> Iterator[tuple[int, str, bool]]:
        """Each entry's place among the blocks, its words, and whether it is a section."""
        for place, block in enumerate(self.blocks):
            if isinstance(block, Heading) and block.level == 1:
                yield place, printable(block.text), True
            elif isinstance(block, Table | Figure) and block.number:
                yield place, shortened(block.caption, 200), False

    def reworded(self, change: Callable[[str], str]) -> "Document":
        """With `change` made to every text outside its pictures."""
        return replace(
            self,
            title=change(self.title),
            study=change(self.study),
            protocol=change(self.protocol),
            source=change(self.source),
            cover=self.cover and _reworded_table(self.cover, change),
            blocks=[_reworded(block, change) for block in self.blocks],
        )


def _reworded(block: Block, change: Callable[[str], str]) -> Block:
    if isinstance(block, Heading | Paragraph):
        return replace(block, text=change(block.text))
    return _reworded_table(block, change) if isinstance(block, Table) else _reworded_frame(block, change)


def _reworded_frame(block: _Numbered, change: Callable[[str], str]) -> _Numbered:
    return replace(
        block,
        title=change(block.title),
        number=change(block.number),
        population=change(block.population),
        footnotes=list(map(change, block.footnotes)),
    )


def _reworded_table(table: Table, change: Callable[[str], str]) -> Table:
    """The table with `change` made to every text. Its data become its cells as they are printed."""
    cells = table.cells()
    data: dict[str, Any] = {str(index): [change(row[index]) for row in cells] for index in range(len(table.columns))}
    columns = [
        Column(change(column.heading), str(index), str, span=change(column.span), text=column.is_text)
        for index, column in enumerate(table.columns)
    ]
    data["group"] = [change(group or "") for group in table.data[table.group]] if table.group else [""] * len(table)
    data["indent"] = table.data[table.indent] if table.indent else [0] * len(table)
    return replace(_reworded_frame(table, change), data=data, columns=columns, group="group", indent="indent")
