import io
import random

import numpy as np
import pytest
from rich.console import Console

import casesplit as cs
from casesplit.core.display import show, table_html
from casesplit.core.interval import ConfidenceInterval
from casesplit.core.rounding import whole
from casesplit.core.split import case_split
from casesplit.core.table import Column, Table
from casesplit.core.widths import Ruler, fit
from casesplit.inference.efficacy_table import EfficacyRows

LETTERS = Ruler(lambda text, _: len(text), gap=2, indent=2, longest_word=40, longest_line=100)


def pfizer(unit="days", per_year=365.25, **options):
    time = np.array([[2214, 508], [2222, 511]]) * per_year
    split = case_split([8, 1], [162, 19], time=tuple(time), participants=([17411, 3848], [17511, 3880]))
    interval = ConfidenceInterval(np.array([0.9, 0.667]), np.array([0.979, 0.999]), 0.95, "exact")
    rows = {"labels": ["Overall", "≥65"], "groups": ["", "Age"], "time_unit": unit, **options}
    return EfficacyRows(split=split, ve=[0.9504, 0.947], interval=interval, null=0.3, **rows)


def on_screen(table, width):
    screen, result = io.StringIO(), cs.analyze(1, 2)
    object.__setattr__(result, "tables", lambda: [table])
    show(result, Console(file=screen, width=width, force_terminal=True, color_system=None))
    return screen.getvalue()


@pytest.mark.parametrize(("unit", "per_year"), [("days", 365.25), ("weeks", 365.25 / 7), ("months", 12), ("years", 1)])
def test_the_efficacy_table_is_in_person_years(unit, per_year):
    table = pfizer(unit, per_year, sizes=(20998, 21096), endpoint="COVID-19", lag_days=7).table()
    assert table.title == "Vaccine efficacy against COVID-19, from 7 days after the dose"
    assert [span.heading for span in table.spans()] == ["", "Vaccine (N = 20,998)", "Control (N = 21,096)", ""]
    assert " | ".join(table.cells()[0]) == (
        "Overall | 17,411 | 8 | 2,214.0 | 3.61 | 17,511 | 162 | 2,222.0 | 72.91 | 95.0 (90.0, 97.9)"
    )
    assert [(line.cells[0], line.indent) for line in table.lines()] == [("Overall", 0), ("Age", 0), ("≥65", 1)]


def test_an_unknown_unit_is_not_called_years():
    assert "years" not in table_html(pfizer("").table())


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_span_stays_over_its_columns_on_a_narrow_screen(width):
    table = pfizer(sizes=(20998, 21096)).table()
    text = on_screen(table, width)
    assert max(map(len, text.splitlines())) <= width
    assert all(cell in text for row in table.cells() for cell in row)
    assert text.count("(N = 20,998)") == text.count("(N = 21,096)") == 1


def test_no_word_is_broken_and_no_column_lost_at_any_width():
    draw = random.Random(1)
    for _ in range(200):
        words = [" ".join("x" * draw.randint(1, 12) for _ in range(draw.randint(1, 6))) for _ in range(9)]
        spans = sorted(draw.choices(["", "one span", "another"], k=5))
        columns = [Column(words[i], "n", whole, span=span) for i, span in enumerate(spans)]
        table = Table("", {"label": words, "n": [10**i for i in range(9)]}, [Column("", "label"), *columns])
        room = draw.randint(50, 150)
        parts = fit(table, table.lines(), LETTERS, room)
        assert [column for part in parts for column in part.table.columns[1:]] == columns
        for part in parts:
            assert sum(part.widths) <= room
            for line in [*(line.cells for line in part.lines), [column.heading for column in part.table.columns]]:
                for text, width in zip(line, part.widths, strict=True):
                    assert max(map(len, text.split()), default=0) <= width - LETTERS.gap
