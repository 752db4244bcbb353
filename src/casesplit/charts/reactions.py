"""The stacked bar chart of solicited reactions: a bar for each reaction, dose and arm, divided by grade."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt

from casesplit.charts import theme
from casesplit.core.errors import InputError
from casesplit.core.rounding import percent, stated
from casesplit.core.table import printable, shortened
from casesplit.safety.solicited.questions import is_medicine
from casesplit.safety.solicited.tables import ANY_DOSE, TOTALS, Reactions, dose_name

MOST_BARS = 600
# Each is darker than the last, so that the order survives printing in grey.
_GRADES = {
    "ungraded": ("Not graded", "#BDBDBD"),
    "grade1": ("Grade 1, mild", "#A6D4F0"),
    "grade2": ("Grade 2, moderate", "#3C96D0"),
    "grade3": ("Grade 3, severe", "#B84A00"),
    "grade4": ("Grade 4", theme.INK),
}
_BAR, _GAP = 11, 6  # pixels
_PANELS_ACROSS, _PANELS_WIDTH = 3, 480
_LETTERS = 34


def _columns(rows: Sequence[Mapping[str, Any]]) -> theme.Chart:
    return theme.chart({key: [row[key] for row in rows] for key in rows[0]} if rows else {"y": []})


def _panel(result: Reactions, dose: str, grades: Sequence[str], width: float, *, labelled: bool) -> theme.Chart:
    """One dose's bars, each with the interval and the percentage of any grade."""
    groups = result.shown_groups
    rows = [row for row in result.records if row["dose"] == dose]
    step = len(groups) * _BAR + _GAP
    pieces, totals, arms = [], [], []
    for place, row in enumerate(rows):
        for number, group in enumerate(groups):
            y = place * step + number * _BAR + (_BAR + _GAP) / 2
            arms.append({"y": y, "text": shortened(group.name, _LETTERS // 2)})
            if not (among := row[f"{group.key}participants"]):
                continue
            counts = {grade: row[group.key + grade] for grade in grades}
            if is_medicine(row["reaction"]):
                counts = {"ungraded": row[f"{group.key}cases"]}
            start = 0.0
            for grade, count in counts.items():
                pieces.append({"y": y, "x": start, "to": start + count / among, "grade": _GRADES[grade][0]})
                start += count / among
            totals.append(
                {"y": y, "x": row[f"{group.key}lower"], "to": row[f"{group.key}upper"], "text": percent(start)}
            )
    vertical = alt.Y("y:Q", axis=None).scale(domain=[len(rows) * step, 0], nice=False)
    axis = theme.percent_axis(grid=True, values=[0, 0.25, 0.5, 0.75, 1])
    horizontal = alt.X("x:Q", title="Participants", axis=axis).scale(domain=[0, 1])
    names, colours = zip(*(_GRADES[grade] for grade in grades), strict=True)
    colour = alt.Color("grade:N", title=None, legend=alt.Legend(symbolStrokeWidth=_BAR)).scale(
        domain=names, range=colours
    )
    layers = [
        _columns(pieces).mark_rule(strokeWidth=_BAR - 2).encode(horizontal, vertical, colour, x2="to:Q"),
        _columns(totals).mark_rule(color=theme.INK).encode(horizontal, vertical, x2="to:Q"),
        _columns(totals).mark_text(align="left", dx=3, fontSize=9).encode(vertical, x="to:Q", text="text:N"),
    ]
    if labelled:
        margin = 8.0
        if result.unblinded:
            margin += 6 + 5.5 * min(max(len(group.name) for group in groups), _LETTERS // 2)
            text = _columns(arms).mark_text(align="right", dx=-5, fontSize=9, color=theme.GREY)
            layers.append(text.encode(vertical, x=alt.value(0), text="text:N"))
        for weight in ("bold", "normal"):
            labels = [
                {"y": (place + 0.5) * step, "text": shortened(row["reaction"], _LETTERS)}
                for place, row in enumerate(rows)
                if (row["reaction"] in TOTALS.values()) == (weight == "bold")
            ]
            text = _columns(labels).mark_text(align="right", dx=-margin, fontSize=11, fontWeight=weight)
            layers.append(text.encode(vertical, x=alt.value(0), text="text:N"))
    heading = alt.Title(
        printable(shortened(dose_name(dose), _LETTERS)), fontSize=12, anchor="middle", frame="group", offset=4
    )
    return alt.layer(*layers).properties(width=width, height=len(rows) * step, title=heading)


def draw_reactions(result: Reactions) -> theme.Chart:
    """The share of each arm with each reaction after each dose, divided by worst grade."""
    rows = [row for row in result.records if row["dose"] != ANY_DOSE]
    if (bars := len(rows) * len(result.shown_groups)) > MOST_BARS:
        raise InputError(f"the chart of solicited reactions would have {bars:,} bars, and the limit is {MOST_BARS}")
    doses = list(dict.fromkeys(row["dose"] for row in rows))
    ungraded = any(
        row[f"{group.key}ungraded"] or is_medicine(row["reaction"]) for row in rows for group in result.groups
    )
    grades = [grade for grade in _GRADES if ungraded or grade != "ungraded"]
    across = min(len(doses), _PANELS_ACROSS)
    panels = [
        _panel(result, dose, grades, _PANELS_WIDTH / across, labelled=place % across == 0)
        for place, dose in enumerate(doses)
    ]
    subtitle = f"By worst grade, among those with diary data. Lines: exact {stated(result.level)} CIs for any grade."
    title = theme.title(f"Solicited reactions {result.period} of each dose", subtitle)
    return alt.concat(*panels, columns=across, spacing=20).properties(title=title)
