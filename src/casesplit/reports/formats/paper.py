"""The page and the type that PDF, Word and RTF share. Lengths are in points."""

from typing import NamedTuple

from casesplit.charts.fonts import ems
from casesplit.core.table import printable
from casesplit.core.widths import words
from casesplit.reports.document import Document

PAPERS = {"a4": (595.3, 841.9), "letter": (612.0, 792.0)}
SIDE_MARGIN, TOP_MARGIN, BOTTOM_MARGIN, EDGE_TO_HEADER = 51, 72, 57, 32
CELL_SIDE, CELL_TOP, INDENT = 4, 2, 9
COVER_DROP = 120
LINE_HEIGHT = 1.15  # Arial's own, in ems
INK, GREY, FAINT, ACCENT, ALERT = "222222", "555555", "D9D9D9", "005A8D", "A61C00"


class Style(NamedTuple):
    size: float
    bold: bool
    colour: str
    before: float
    after: float


STYLES = {
    "title": Style(22, True, INK, 0, 8),
    "subtitle": Style(14, False, INK, 0, 16),
    "heading1": Style(13, True, ACCENT, 18, 6),
    "heading2": Style(10.5, True, INK, 12, 4),
    "lead": Style(11, False, INK, 2, 7),
    "body": Style(10, False, INK, 4, 6),
    "notice": Style(10, True, INK, 8, 8),
    "note": Style(8.5, False, GREY, 4, 2),
    "listing": Style(8, False, INK, 0, 4),
    "caption": Style(9.5, True, INK, 14, 3),
    "population": Style(9, False, INK, 0, 3),
    "footnote": Style(8, False, GREY, 2, 0),
    "section": Style(9.5, True, INK, 6, 1),
    "entry": Style(8, False, INK, 1, 1),
    "margin": Style(8, False, GREY, 0, 1),
}
KEPT_WITH_NEXT = ("heading1", "heading2", "caption", "population")


class Page(NamedTuple):
    width: float
    height: float

    @property
    def landscape(self) -> bool:
        return self.width > self.height

    @property
    def room(self) -> float:
        return self.width - 2 * SIDE_MARGIN

    @property
    def depth(self) -> float:
        return self.height - TOP_MARGIN - BOTTOM_MARGIN


def wrapped(text: str, bold: bool, room: float) -> list[str]:
    """`room` is in ems. A word wider than that has a line to itself."""
    if ems(text, bold) <= room:
        return [text]
    lines = [""]
    for word in words(text):
        if lines[-1] and ems(lines[-1], bold) + ems(f" {word}", bold) > room:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def paragraph_height(style: str, text: str, room: float) -> float:
    size, bold, _, before, after = STYLES[style]
    return before + after + len(wrapped(text, bold, room / size)) * size * LINE_HEIGHT


def twips(points: float) -> int:
    return round(20 * points)


def marking_colour(document: Document) -> str:
    return ALERT if document.unblinded or document.rehearsal else INK


def upright(document: Document) -> Page:
    return Page(*PAPERS[document.paper])


def opening(document: Document) -> list[tuple[str, str]]:
    """The style and text of the title, and of each line below it."""
    below = (("subtitle", document.study), ("notice", document.notice))
    return [("title", printable(document.title)), *((style, printable(text)) for style, text in below if text)]


def margin_lines(document: Document, page: Page) -> tuple[list[tuple[str, str]], str]:
    """The header's lines and the footer, each cut to stay on one line beside its right end."""

    def within(text: str, beside: str) -> str:
        room = page.room / STYLES["margin"].size - ems(beside, True) - 2
        if ems(text, False) <= room:
            return text
        text = text[: int(5 * room)]
        while ems(text + "…", False) > room:
            text = text[:-1]
        return text + "…"

    header = [(within(left, right), right) for left, right in document.header]
    return header, within(document.footer, "Page 9999 of 9999")
