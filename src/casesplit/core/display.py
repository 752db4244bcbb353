"""A result in a terminal or a notebook."""

from collections.abc import Iterator, Sequence
from html import escape
from io import StringIO
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from casesplit.core.content import Caution, Content, Detail
from casesplit.core.rounding import counted, listing
from casesplit.core.table import MAX_ROWS_SHOWN, Column, Line, Table, printable
from casesplit.core.widths import Part, Ruler, fit

PROSE_WIDTH = 100
_IN_PYTHON = "use .details()"
_TERMINAL = Ruler(lambda text, _: cell_len(text), gap=2, indent=2, longest_word=40, longest_line=PROSE_WIDTH)


class Shown(NamedTuple):
    tables: list[Table]
    notes: list[str]


def main_and_details(result: Content) -> tuple[Shown, Shown]:
    """The tables and notes that every reader is shown, and those shown on request."""
    main, details = Shown([], []), Shown([], [])
    for table in result.tables():
        (details if table.detail else main).tables.append(table)
    for note in result.notes():
        (details if isinstance(note, Detail) else main).notes.append(note)
    return main, details


def _to_print(result: Content, details: bool, how_to_ask: str) -> Shown:
    """Without the details, the last note says how to get them."""
    if details:
        return Shown(list(result.tables()), list(result.notes()))
    main, left_out = main_and_details(result)
    numbers = {"more table": len(left_out.tables), "more note": len(left_out.notes)}
    if more := [counted(number, kind) for kind, number in numbers.items() if number]:
        main.notes.append(f"For {listing([*result.details_to_name(), *more])}, {how_to_ask}.")
    return main


def show(result: Content, console: Console, *, details: bool = False, how_to_ask: str = "add --details") -> None:
    """Print a result's title, conclusion, tables and notes."""
    shown = _to_print(result, details, how_to_ask)

    def say(text: str, style: str = "") -> None:
        for line in Text(printable(text)).wrap(console, min(console.width, PROSE_WIDTH)):
            console.print(Text(line.plain.rstrip(), style=style))

    say(result.title, "bold")
    for index, paragraph in enumerate(result.paragraphs()):
        if index:
            console.print()
        say(paragraph)
    cautions = [note for note in shown.notes if isinstance(note, Caution)]
    for caution in cautions:
        say(f"Check: {caution}", "bold")
    for table in shown.tables:
        console.print()
        if table.caption:
            say(table.caption, "bold")
        if table.population:
            say(table.population)
        room = console.width if console.is_terminal else float("inf")
        for index, part in enumerate(fit(table, table.lines(MAX_ROWS_SHOWN), _TERMINAL, room)):
            if index:
                console.print()
            for piece in _terminal_table(part, console):
                console.print(piece, crop=False)
        for note in table.notes(MAX_ROWS_SHOWN):
            say(note)
    if notes := [note for note in shown.notes if note not in cautions]:
        console.print()
        for note in notes:
            say(note)


def _terminal_table(part: Part, console: Console) -> Iterator[RichTable | Text]:
    """A part of a table for a terminal. Rich has no spanning cells, so the spans and each group are separate tables."""
    gap = int(_TERMINAL.gap)
    widths = [round(width) - gap for width in part.widths]

    def blank(*, headed: bool) -> RichTable:
        grid = RichTable(box=box.SIMPLE_HEAD, show_header=headed, show_edge=False, padding=(0, 1, 0, 0))
        grid.width = sum(widths) + gap * len(widths)
        return grid

    if spans := part.table.spans():
        above = blank(headed=False)
        for span in spans:
            width = sum(widths[span.start : span.stop]) + gap * (span.stop - span.start - 1)
            above.add_column(justify="center", vertical="bottom", width=width, overflow="fold")
        above.add_row(*(Text(span.heading, "bold") for span in spans))
        yield above

    def body(*, headed: bool) -> RichTable:
        grid = blank(headed=headed)
        for column, width in zip(part.table.columns, widths, strict=True):
            heading = Text(printable(column.heading))
            grid.add_column(heading, justify="left" if column.is_text else "right", width=width, overflow="fold")
        return grid

    grid = body(headed=part.table.has_headings)
    for line in part.lines:
        first, *others = line.cells
        if line.spanning:
            if grid.show_header or grid.row_count:
                yield grid
            yield Text(first, "bold")
            grid = body(headed=False)
            continue
        if line.indent and part.table.columns[0].is_text:
            margin = " " * (line.indent * int(_TERMINAL.indent))
            first = "\n".join(margin + piece.plain for piece in Text(first).wrap(console, widths[0] - len(margin)))
        grid.add_row(*(Text(text, "bold" if line.bold else "") for text in (first, *others)))
    yield grid


def as_text(result: Content, *, details: bool = False) -> str:
    page = StringIO()
    console = Console(file=page, width=PROSE_WIDTH, force_terminal=False, force_jupyter=False)
    show(result, console, details=details, how_to_ask=_IN_PYTHON)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def table_html(table: Table, most: int | None = MAX_ROWS_SHOWN) -> str:
    """The first `most` rows as HTML, with inline style, since a notebook has no style sheet of ours."""
    titles = [escape(table.caption), table.population and f"<small>{escape(printable(table.population))}</small>"]
    caption = f"<caption>{'<br>'.join(filter(None, titles))}</caption>" if any(titles) else ""
    head = ""
    if spans := table.spans():
        cells = (
            f'<th colspan="{stop - start}" scope="colgroup" class="span" style="text-align:center">{escape(text)}</th>'
            if text
            else '<td style="border:0"></td>'
            for text, start, stop in spans
        )
        head = f"<tr>{''.join(cells)}</tr>"
    if table.has_headings:
        head += _row_html("th", table.columns, Line([printable(column.heading) for column in table.columns], None))
    body = "".join(_row_html("td", table.columns, line) for line in table.lines(most))
    notes = "".join(f'<p class="footnote">{escape(note)}</p>' for note in table.notes(most))
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>{notes}"


def _row_html(tag: str, columns: Sequence[Column], line: Line) -> str:
    """A line of a table as a row of `tag` cells, "th" or "td"."""
    if line.spanning:
        across = f'colspan="{len(columns)}" style="text-align:left;font-weight:bold"'
        return f"<tr><td {across}>{escape(line.cells[0])}</td></tr>"
    styles = [f"text-align:{'left' if column.is_text else 'right'}" for column in columns]
    for index, text in enumerate(line.cells):
        if "-" in text and " " not in text and len(text) <= _TERMINAL.longest_word:
            styles[index] += ";white-space:nowrap"  # a browser would break a date at its hyphens
    if line.indent:
        styles[0] += f";padding-left:{0.5 + line.indent}em"
    cells = (f'<{tag} style="{style}">{escape(text)}</{tag}>' for style, text in zip(styles, line.cells, strict=True))
    return ('<tr style="font-weight:bold">' if line.bold else "<tr>") + "".join(cells) + "</tr>"


def as_html(result: Content, *, details: bool = False) -> str:
    shown = _to_print(result, details, _IN_PYTHON)
    tables = "".join(map(table_html, shown.tables))
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in shown.notes)
    lead = f"<p><strong>{escape(result.title)}</strong></p><p>{escape(result.summary())}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{lead}{tables}{notes}</div>'


class Details:
    """Shows a result with every table and note."""

    def __init__(self, result: Content) -> None:
        self._result = result

    def __repr__(self) -> str:
        return as_text(self._result, details=True)

    def _repr_html_(self) -> str:
        return as_html(self._result, details=True)
