import io

import openpyxl
import polars as pl
import pytest
from rich.console import Console

import casesplit as cs
from casesplit.core.display import show
from casesplit.core.files import written

HOSTILE = ["=1+1", "</script><b>", "\x1b[2J[bold]x", "{=A1}"]


@pytest.fixture
def hostile():
    return cs.analyze_table(
        pl.DataFrame({"label": HOSTILE, "vaccine_cases": [1, 0, 3, 0], "control_cases": [0, 5, 9, 0]})
    )


def test_csv_and_frame_hold_unrounded_values():
    result = cs.analyze(8, 162)
    assert result.to_frame()["credible_lower"].to_list() == [result.credible.lower]
    assert pl.read_csv(io.StringIO(result.to_csv()))["p_value"][0] == result.p_value


def test_text_stays_text(hostile, tmp_path):
    assert "<b>" not in hostile._repr_html_()
    assert "\x1b" not in str(hostile)
    assert "[bold]x" in str(hostile)
    assert ",'=1+1," in hostile.to_csv()
    hostile.save(tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}
    assert "=1+1" in [cell.value for cell in book.active["A"]]
    cells = book.worksheets[1]["B"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert cells[1].value == "=1+1"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "a.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), written(target, [".csv"]) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("width", [60, 80, 140])
def test_a_wide_table_fits_the_terminal_with_every_figure_whole(width):
    result, screen = cs.analyze_table(cs.example("pfizer-subgroups.csv")), io.StringIO()
    show(result, Console(file=screen, width=width, force_terminal=True, color_system=None), details=True)
    assert max(map(len, screen.getvalue().splitlines())) <= width
    assert all(cell in screen.getvalue() for table in result.tables() for row in table.cells() for cell in row[1:])
