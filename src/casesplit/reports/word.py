"""A report as a Word document, with real tables and styles."""

import datetime
from io import BytesIO
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Emu, Mm, Pt, RGBColor

from casesplit.core.table import Table, printable
from casesplit.reports.document import PICTURE_SCALE, Document, Figure

_INK, _GREY, _ACCENT = RGBColor(0x22, 0x22, 0x22), RGBColor(0x5C, 0x5C, 0x5C), RGBColor(0x00, 0x5A, 0x8D)
_TEXT_WIDTH, _TALLEST_FIGURE = Mm(174), Mm(225)
_MM_A_PIXEL = 0.225 / PICTURE_SCALE
_LETTER, _CELL_PADDING = Mm(1.55), Mm(4)
_KEPT_TOGETHER = 20
# Name: size, bold, colour, space before, space after.
_STYLES = {
    "Normal": (10, False, _INK, 0, 7),
    "Title": (22, True, _INK, 0, 4),
    "Heading 1": (13, True, _ACCENT, 18, 6),
    "Heading 2": (10, True, _INK, 10, 3),
    "Caption": (9, True, _INK, 12, 4),
    "Conclusion": (11.5, False, _INK, 4, 7),
    "Notice": (10, True, _INK, 4, 8),
    "Note": (8.5, False, _GREY, 6, 2),
    "Cell": (8, False, _INK, 1.5, 1.5),
    "Number": (8, False, _INK, 1.5, 1.5),
    "Listing": (8, False, _INK, 0, 4),
}


def as_word(report: Document) -> bytes:
    file = _blank(report)
    file.add_paragraph(report.title, "Title")
    file.add_paragraph(report.byline, "Note")
    if report.notice:
        file.add_paragraph(report.notice, "Notice")
    file.add_heading("Conclusion")
    for position, paragraph in enumerate(report.conclusions):
        file.add_paragraph(paragraph, "Normal" if position else "Conclusion")
    for section in report.sections:
        file.add_heading(section.heading)
        for table in section.tables:
            _add_table(file, table)
        for note in section.notes:
            file.add_paragraph(note, "Note")
        for figure in section.figures:
            _add_figure(file, figure)
    file.add_heading("Methods")
    for paragraph in report.methods:
        file.add_paragraph(paragraph)
    file.add_heading("To reproduce this report")
    _add_table(file, report.record)
    for name, text in report.listings.items():
        file.add_heading(name, 2)
        file.add_paragraph(text, "Listing")
    content = BytesIO()
    file.save(content)
    return content.getvalue()


def _element(tag: str, attributes: str = "", children: str = "") -> Any:
    return parse_xml(f"<w:{tag} {nsdecls('w')} {attributes}>{children}</w:{tag}>")


def _blank(report: Document) -> Any:
    file: Any = docx.Document()
    about = file.core_properties
    about.title, about.author, about.comments = report.title[:250], "casesplit", ""
    about.created = about.modified = datetime.datetime.now(datetime.UTC)
    for name, (size, bold, colour, before, after) in _STYLES.items():
        style = file.styles[name] if name in file.styles else file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.element.get_or_add_rPr().clear()  # the template's theme fonts would override ours
        style.font.name = "Courier New" if name == "Listing" else "Arial"
        style.font.size, style.font.bold, style.font.color.rgb = Pt(size), bold, colour
        style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(before), Pt(after)
        style.paragraph_format.line_spacing = 1.15 if name in ("Normal", "Conclusion") else 1
    file.styles["Caption"].paragraph_format.keep_with_next = True
    file.styles["Number"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    page = file.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = Mm(18)
    page.top_margin = page.bottom_margin = Mm(20)
    footer = page.footer.paragraphs[0]
    footer.style, footer.text = "Note", f"{report.title}, page "
    footer._p.append(_element("fldSimple", 'w:instr="PAGE"', "<w:r><w:t>1</w:t></w:r>"))
    return file


def _widths(table: Table, cells: list[list[str]]) -> list[int]:
    """Numbers get the room that they need, and text shares the rest."""
    if not table.has_headings:
        return [round(_TEXT_WIDTH * 0.35), round(_TEXT_WIDTH * 0.65)]
    widths = []
    for index, column in enumerate(table.columns):
        bold_words = [f"{word} " for word in column.heading.split()]
        longest = max(map(len, [*(row[index] for row in cells), *bold_words, "    "]))
        widths.append(min(max(longest, len(column.heading) // 3), 60) * _LETTER + _CELL_PADDING)
    texts = [column.is_text and width > Mm(20) for column, width in zip(table.columns, widths, strict=True)]
    if (excess := sum(widths) - _TEXT_WIDTH) > 0 and any(texts):
        room = sum(width for width, text in zip(widths, texts, strict=True) if text)
        widths = [
            round(width * max(1 - excess / room, 0.3)) if text else width
            for width, text in zip(widths, texts, strict=True)
        ]
    scale = min(_TEXT_WIDTH / sum(widths), 1.4)
    return [round(width * scale) for width in widths]


def _add_table(file: Any, table: Table) -> None:
    file.add_paragraph(printable(table.title), "Caption")
    cells = table.cells()
    grid = file.add_table(0, len(table.columns))
    grid.autofit = False
    for column, width in zip(grid.columns, _widths(table, cells), strict=True):
        column.width = Emu(width)
    lines = {"top": (10, "222222"), "bottom": (10, "222222"), "insideH": (2, "D9D9D9")}
    borders = "".join(
        f'<w:{side} w:val="single" w:sz="{size}" w:color="{colour}"/>' for side, (size, colour) in lines.items()
    )
    grid._tbl.tblPr.insert_element_before(_element("tblBorders", children=borders), "w:tblLayout", "w:tblLook")
    headings = [[printable(column.heading) for column in table.columns]] if table.has_headings else []
    styles = [file.styles["Cell" if column.is_text else "Number"].style_id for column in table.columns]
    rows = [*headings, *cells]
    for position, texts in enumerate(rows):
        row, is_heading = grid.add_row(), position < len(headings)
        row._tr.get_or_add_trPr().extend(map(_element, ["cantSplit", "tblHeader"][: 1 + is_heading]))
        for cell, text, style in zip(row.cells, texts, styles, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style  # by id: looking a style up by name for each cell takes seconds
            run = paragraph.add_run(text)
            if is_heading:
                run.bold, cell.vertical_alignment = True, WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
            if is_heading or position + 1 < len(rows) <= _KEPT_TOGETHER:
                paragraph.paragraph_format.keep_with_next = True
    for note in table.notes():
        file.add_paragraph(note, "Note")


def _add_figure(file: Any, figure: Figure) -> None:
    paragraph = file.add_paragraph()
    paragraph.paragraph_format.space_before = Pt(10)
    picture = paragraph.add_run().add_picture(BytesIO(figure.content))
    pixels = int.from_bytes(figure.content[16:20])
    scale = min(min(Mm(pixels * _MM_A_PIXEL), _TEXT_WIDTH) / picture.width, _TALLEST_FIGURE / picture.height)
    picture.width, picture.height = round(picture.width * scale), round(picture.height * scale)
    picture._inline.docPr.set("descr", figure.title)
