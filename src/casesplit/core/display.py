"""A result in a terminal or a notebook."""

from collections.abc import Iterator
from html import escape
from io import StringIO
from itertools import takewhile
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from casesplit.core.table import Column, Table, printable

if TYPE_CHECKING:
    from casesplit.core.result import Result

PROSE_WIDTH = 100


def show(result: "Result", console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        for line in Text(printable(text)).wrap(console, min(console.width, PROSE_WIDTH)):
            console.print(Text(line.plain.rstrip(), style=style))

    say(result.title, "bold")
    say(result.summary())
    for table in result.tables():
        console.print()
        if table.title:
            say(table.title, "bold")
        for index, part in enumerate(_terminal_tables(table, console.width if console.is_terminal else None)):
            if index:
                console.print()
            console.print(part, crop=False)
        if table.footnote:
            say(table.footnote)
    if notes := result.notes():
        console.print()
        for note in notes:
            say(note)


def _widths(column: Column, texts: list[str]) -> tuple[int, int]:
    """The least and the most room that a column takes. Text can wrap, and numbers never do."""
    headings = [*column.heading.split(), " "]
    in_three_lines = len(column.heading) // 3 + 2 * (" " in column.heading)
    most = min(max(in_three_lines, *map(cell_len, [*texts, *headings])), PROSE_WIDTH)
    if not column.is_text:
        return most, most
    return min(
        most, max(14, *(cell_len(word) for text in [*texts, *headings] for word in text.split() or [""])), 40
    ), most


def _terminal_tables(table: Table, room: int | None) -> Iterator[RichTable]:
    """A table too wide for the screen goes on below, with the columns that name its rows repeated."""
    cells = table.cells()
    least, most = zip(
        *(_widths(column, [row[i] for row in cells]) for i, column in enumerate(table.columns)), strict=True
    )
    naming = list(takewhile(lambda index: table.columns[index].is_text, range(min(len(least) - 1, 2)))) or [0]
    parts = [list(naming)]
    for index in range(len(naming), len(least)):
        if room and parts[-1] != naming and sum(least[i] + 2 for i in (*parts[-1], index)) > room:
            parts.append(list(naming))
        parts[-1].append(index)
    for part in parts:
        widths = {index: most[index] for index in part}
        while room and sum(widths.values()) + 2 * len(part) > room and any(widths[i] > least[i] for i in part):
            widths[max((widths[i] - least[i], i) for i in part)[1]] -= 1
        shown = RichTable(box=box.SIMPLE_HEAD, show_header=table.has_headings, show_edge=False, padding=(0, 1, 0, 0))
        shown.width = sum(widths.values()) + 2 * len(part)
        for index, width in widths.items():
            column = table.columns[index]
            heading = Text(printable(column.heading))
            shown.add_column(heading, justify="left" if column.is_text else "right", width=width, overflow="fold")
        for row in cells:
            shown.add_row(*(Text(row[index]) for index in part))
        yield shown


def as_text(result: "Result") -> str:
    page = StringIO()
    show(result, Console(file=page, width=PROSE_WIDTH, force_terminal=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def table_html(table: Table) -> str:
    def row(tag: str, texts: list[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if column.is_text else "right"}">{escape(text)}</{tag}>'
            for column, text in zip(table.columns, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    head = row("th", [column.heading for column in table.columns]) if table.has_headings else ""
    body = "".join(row("td", texts) for texts in table.cells())
    footnote = f"<p>{escape(table.footnote)}</p>" if table.footnote else ""
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>{footnote}"


def as_html(result: "Result") -> str:
    tables = "".join(map(table_html, result.tables()))
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in result.notes())
    lead = f"<p><strong>{escape(result.title)}</strong></p><p>{escape(result.summary())}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{lead}{tables}{notes}</div>'
