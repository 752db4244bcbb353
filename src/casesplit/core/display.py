"""A result in a terminal or a notebook."""

from html import escape
from io import StringIO
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from casesplit.core.table import Table, printable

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
        console.print(_terminal_table(table, console), crop=False)
        if table.footnote:
            say(table.footnote)
    if notes := result.notes():
        console.print()
        for note in notes:
            say(note)


def _terminal_table(table: Table, console: Console) -> RichTable:
    """Text wraps to fit the screen. Numbers never do: a table too wide for it overruns instead."""
    cells = table.cells()
    shown = RichTable(box=box.SIMPLE_HEAD, show_header=table.has_headings, show_edge=False, padding=(0, 1, 0, 0))
    widest, narrowest = [], []
    for index, column in enumerate(table.columns):
        texts = [row[index] for row in cells]
        words = [word for text in texts for word in text.split()] if column.is_text else texts
        heading = " " * (len(column.heading) // 3 + 2 * (" " in column.heading))  # in about three lines
        widest.append(min(max(map(cell_len, [*texts, *column.heading.split(), heading, " "])), PROSE_WIDTH))
        least = max(map(cell_len, [*words, *column.heading.split(), " "]))
        narrowest.append(min(widest[-1], max(least, 14), 40))
    widths = list(widest)
    gaps = 2 * len(widths) - 1
    while console.is_terminal and sum(widths) + gaps > console.width and widths != narrowest:
        widths[max(range(len(widths)), key=lambda index: widths[index] - narrowest[index])] -= 1
    for column, width in zip(table.columns, widths, strict=True):
        shown.add_column(
            Text(printable(column.heading)), justify="left" if column.is_text else "right", width=width, overflow="fold"
        )
    shown.width = sum(widths) + gaps + 1
    for row in cells:
        shown.add_row(*map(Text, row))
    return shown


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
