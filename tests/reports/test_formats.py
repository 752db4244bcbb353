import datetime
import random
import re
import time
from dataclasses import replace

import openpyxl
import polars as pl
import pytest
from read_back import Page, pages_of, squeezed

import casesplit as cs
from casesplit.charts.fonts import MissingFontWarning, ems
from casesplit.core.rounding import percent, whole
from casesplit.core.table import Column, Table
from casesplit.reports.arrangement import numbered
from casesplit.reports.document import Document, Heading, Paragraph
from casesplit.reports.formats import layout, paper
from casesplit.reports.formats.write import as_file

PAGED = [".pdf", ".docx", ".rtf"]
MARKUP = [
    "{braces}",
    "}",
    r"back\slash\par",
    "#let",
    "<b>bold</b>",
    "5 µg",
    "$x$ *y* _z_ @a",
    "&amp;",
    "≥65 // no",
    '"q"',
]
NO_FONT = "\U0010fffd"  # for private use
A4 = paper.Page(*paper.PAPERS["a4"])


def figures(title, rows, columns):
    draw = random.Random(rows)
    data = {
        "group": [f"Region{row // 25}" for row in range(rows)],
        "label": [f"Site{row:04}" for row in range(rows)],
        **{
            f"c{i}": [draw.uniform(-9, 1) if i % 2 else draw.randrange(10**7) for _ in range(rows)]
            for i in range(columns)
        },
    }
    shown = [
        Column("Exposure ratio" if i % 2 else "Participants", f"c{i}", percent if i % 2 else whole, span=f"Arm{i // 2}")
        for i in range(columns)
    ]
    return Table(
        title, data, [Column("", "label"), *shown], group="group", population="Everyone", footnotes=["A note."]
    )


TABLES = [figures("Long", 130, 4), figures("Wide", 6, 10), figures("Wider than a page", 3, 24)]
TEXTS = Table(" ".join(MARKUP[:5]), {"text": MARKUP}, [Column(MARKUP[2], "text", span=MARKUP[1])], footnotes=MARKUP[6:])
DOCUMENT = Document(
    title="Closed report",
    blocks=numbered([Heading("Tables"), *TABLES, Heading("#Text {"), TEXTS, *map(Paragraph, MARKUP)]),
    unblinded=True,
    date=datetime.date(2030, 6, 1),
    study=r"A trial of 5 µg {\b #x} </style>",
    protocol="ABC-301",
    cut=datetime.date(2030, 6, 1),
    source="people.csv",
    cover=Table.of_facts("", [("Sponsor", "<i>Sponsor</i>")]),
)


@pytest.fixture(scope="module", params=PAGED)
def pages(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / f"a{request.param}"
    path.write_bytes(as_file(DOCUMENT, request.param))
    return pages_of(path)


def test_every_page_is_marked(pages):
    for number, page in enumerate(map(squeezed, pages), start=1):
        assert page.startswith(f"ABC-301: {DOCUMENT.study} Closed (unblinded) Closed report Data cut: 2030-06-01")
        assert page.endswith(f"casesplit {cs.__version__}. Source: people.csv Page {number} of {len(pages)}")


def test_every_row_is_there_with_its_figures_whole(pages):
    lines = [squeezed(line) for page in pages for line in page.splitlines()]
    expected = [
        squeezed(" ".join(line.cells)) for table in TABLES for grid in layout.grids(table, A4) for line in grid.lines
    ]
    assert [line for line in lines if re.match(r"Site\d|Region\d$", line)] == expected
    assert {cell for table in TABLES for row in table.cells() for cell in row} <= set(" ".join(lines).split())


def test_a_page_that_continues_a_group_names_it(pages):
    continued = [page for page in map(squeezed, pages) if "Long (continued)" in page]
    assert len(continued) >= 2
    for page in continued:
        site = int(re.search(r"Site(\d+)", page)[1])
        assert f"Region{site // 25}{' (continued)' if site % 25 else ''} Site{site:04}" in page


def test_headings_stand_whole_on_every_page_of_a_table(pages):
    with_rows = [page for page in pages if "Site0" in page]
    assert len(with_rows) > 3
    for page in with_rows:
        words = page.split()
        assert words.count("Participants") == words.count("Exposure") == len(re.findall(r"Arm\d", page)) > 0


def test_the_contents_give_each_table_its_page(pages):
    entries = re.findall(r"(Table \d) .*?[. ]{4,}(\d+)$", pages[1], re.MULTILINE)
    assert len(entries) == 4
    for label, page in entries:
        assert next(number for number, text in enumerate(pages[2:], start=3) if label in text) == int(page)


def test_markup_stays_text(pages):
    text = squeezed(" ".join(pages))
    assert "<i>Sponsor</i>" in text
    assert text.count(" ".join(MARKUP)) == 2


def test_html_has_the_same_figures_and_text(tmp_path):
    (tmp_path / "a.html").write_bytes(as_file(DOCUMENT, ".html"))
    page = Page(tmp_path / "a.html")
    assert not {"b", "i"} & set(page.tags)
    assert (tmp_path / "a.html").read_text("utf-8").count("</style>") == 1
    for table in [*TABLES, TEXTS]:
        assert all("".join(row) in page.text for row in table.cells())


def test_a_page_turns_only_when_it_must():
    assert [[grid.landscape for grid in layout.grids(table, A4)] for table in TABLES] == [[False], [True], [True] * 2]


def test_widths_are_arials():
    """Adobe's metrics for Helvetica, which Arial shares: a digit is 556 thousandths of an em, and a bold m 889."""
    assert ems("0123456789", False) == pytest.approx(5.56, abs=0.03)
    assert ems("m", True) >= 0.888


@pytest.mark.parametrize("suffix", [*PAGED, ".html"])
def test_the_same_document_gives_the_same_bytes(suffix, monkeypatch):
    short = replace(DOCUMENT, blocks=[TABLES[1]])
    first = as_file(short, suffix)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert as_file(short, suffix) == first


def test_a_very_long_table_is_set_like_a_short_one(tmp_path, monkeypatch):
    (tmp_path / "short.pdf").write_bytes(as_file(DOCUMENT, ".pdf"))
    monkeypatch.setattr("casesplit.reports.formats.pdf._MOST_CELLS_TAGGED", 0)
    (tmp_path / "long.pdf").write_bytes(as_file(DOCUMENT, ".pdf"))
    assert pages_of(tmp_path / "long.pdf") == pages_of(tmp_path / "short.pdf")


def test_a_word_longer_than_its_column_overprints_nothing(tmp_path):
    table = Table("T", {"label": ["x" * 300], "n": [1234]}, [Column("Label", "label"), Column("N", "n", whole)])
    (tmp_path / "a.pdf").write_bytes(as_file(replace(DOCUMENT, blocks=[table], cover=None, study=""), ".pdf"))
    (page,) = pages_of(tmp_path / "a.pdf")
    assert page.count("x") == 300
    assert "1,234" in page.split()


def test_a_character_with_no_font_is_reported(cli):
    pl.DataFrame({"label": [f"a{NO_FONT}", "b"], "vaccine_cases": 1, "control_cases": 9}).write_csv("a.csv")
    outcome = cli("analyze a.csv --report a.pdf --plot a.png")
    assert (outcome.status, outcome.err.count("No installed font has U+10FFFD")) == (0, 1)
    text = squeezed(" ".join(pages_of("a.pdf")))
    assert NO_FONT not in text
    assert text.count("a<U+10FFFD>") >= 2  # the table and the forest plot
    with pytest.warns(MissingFontWarning):
        cs.report(cs.analyze_table("a.csv"), "a.docx")


def test_numbers_and_titles_can_be_overridden(cli):
    own = "--report-numbers 'table 1=14.2.1' --report-titles 'Table 1=Efficacy, a=b' --report-study 'Our study'"
    assert cli(f"analyze 8 162 --report a.html {own}").status == 0
    assert "Table 14.2.1  Efficacy, a=b" in Page("a.html").text
    assert "Our study" in Page("a.html").text
    assert "has no 'Table 99'" in cli("analyze 8 162 --report a.html --report-numbers 'Table 99=1'").err
    assert "two would be called 'Table 2'" in cli("analyze 8 162 --report a.html --report-numbers 'Table 1=2'").err


def test_too_long_a_report_is_refused(tmp_path):
    with pytest.raises(cs.InputError, match=r"limit for \.pdf is 100,000; write it as \.html"):
        cs.report(cs.analyze(list(range(30_000)), 300), tmp_path / "a.pdf")
    assert list(tmp_path.iterdir()) == []


def test_a_spreadsheet_opens_on_a_sheet_to_read(tmp_path):
    result = cs.analyze_table(cs.example("pfizer-subgroups.csv"))
    result.save(tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    cells = [cell for row in book.active for cell in row if cell.value is not None]
    assert {column.heading for column in result.tables()[-1].columns} - {""} <= {cell.value for cell in cells}
    for value, shown in ((result[4].prob_above_null, "0.00%"), (result[0].confidence.lower, "0.0%")):
        assert [cell.number_format for cell in cells if cell.value == pytest.approx(value, rel=1e-14)] == [shown]
    unrounded = list(book.worksheets[1].values)
    assert unrounded[1][unrounded[0].index("ve")] == pytest.approx(result[0].ve, rel=1e-14)


def test_no_two_labels_of_a_forest_plot_read_alike():
    stem = "Participants aged 65 years or more with at least one comorbidity, "
    labels = [stem + "women", stem + "men", stem * 5 + "women", stem * 5 + "men"]
    table = {"label": labels, "vaccine_cases": 1, "control_cases": 9, "vaccine_n": 1000, "control_n": 1001}
    rows = cs.plot(cs.analyze_table(pl.DataFrame(table))).to_dict()
    texts = [row["text"] for data in rows["datasets"].values() for row in data if "text" in row]
    assert all(label in " ".join(texts) for label in labels[:2])
    assert [text[-4:] for text in texts if "…" in text] == [" (1)", " (2)"]
    assert texts.count("9/1,001") == 4
