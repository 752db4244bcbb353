"""A forest plot: each row's VE and confidence interval, with arrows where a limit runs off the axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.errors import InputError
from casesplit.core.rounding import percent, percent_range, stated, versus
from casesplit.core.table import shortened
from casesplit.inference.analysis import Analysis
from casesplit.inference.table import TableAnalysis

MAX_FOREST_ROWS = 200
_ROW_HEIGHT, _PLOT_WIDTH, _LETTER_WIDTH, _LONGEST_LABEL = 21, 300, 6.6, 45


@dataclass(frozen=True)
class Estimates:
    """One set of estimates and limits, with a value for each row; NaN where a row has none."""

    name: str
    ve: Any
    lower: Any
    upper: Any


class Row(NamedTuple):
    """`remark` stands just left of the plot, and is usually the cases."""

    label: str
    group: str
    remark: str


def draw(result: TableAnalysis | Analysis) -> theme.Chart:
    analysis = result.analysis if isinstance(result, TableAnalysis) else result
    size = analysis.split.vaccine.size
    if isinstance(result, TableAnalysis):
        return forest(analysis, result.table.labels, result.table.groups)
    return forest(analysis, [""] * size, [""] * size)


def forest(analysis: Analysis, labels: Any, groups: Any, beside: Sequence[Estimates] = ()) -> theme.Chart:
    """`beside` adds further estimates under each row's own."""
    if len(labels) > MAX_FOREST_ROWS:
        raise InputError(f"the table has {len(labels):,} rows; a forest plot takes at most {MAX_FOREST_ROWS}")
    confidence, split = analysis.confidence, analysis.split.flat()
    own = Estimates(f"VE and {confidence.name}", *map(np.ravel, (analysis.ve, confidence.lower, confidence.upper)))
    rows = list(map(Row, labels, groups, map(versus, split.vaccine, split.control)))
    return forest_of(rows, [own, *beside], analysis.settings.null)


def forest_of(
    entries: Sequence[Row],
    series: Sequence[Estimates],
    null: float,
    *,
    title: str = "Vaccine efficacy",
    remark_heading: str = "Cases, vaccine v control",
) -> theme.Chart:
    """Each entry takes a line for each of the series that has a value for it."""
    labels, groups, remarks = zip(*entries, strict=True)
    starts = np.array(
        [bool(group) and (index == 0 or group != groups[index - 1]) for index, group in enumerate(groups)]
    )
    present = np.array([~np.isnan(item.lower) for item in series])
    heights = np.maximum(present.sum(axis=0), 1)
    rows = np.cumsum(heights + starts) - heights
    lines = int(rows[-1] + heights[-1])
    vertical = alt.Y("row:Q", axis=None).scale(domain=[lines - 0.4, -0.6], nice=False)
    lowest = min(np.min(item.lower[np.isfinite(item.lower)], initial=0) for item in series)
    left = np.floor(min(max(lowest, -1), null - 0.05) * 5) / 5
    horizontal = alt.X("x:Q", title="Vaccine efficacy", axis=theme.percent_axis(tickCount=6)).scale(
        domain=[left, 1], nice=False
    )

    def text(at: Any, words: Sequence[str], x: float, **style: Any) -> theme.Chart:
        shown = [shortened(word, _LONGEST_LABEL) for word in words]
        layer = alt.Chart(theme.data({"row": at, "text": shown})).mark_text(**{"align": "left", **style})
        return layer.encode(vertical, text="text:N", x=alt.value(x))

    margin = -45 - _LETTER_WIDTH * (min(max(map(len, [*labels, *groups])), _LONGEST_LABEL) + max(map(len, remarks)))
    margin = min(margin, -20 - _LETTER_WIDTH * len(remark_heading))
    grouped = np.array([bool(group) for group in groups])
    figures = _PLOT_WIDTH + 70
    layers = [
        alt.Chart(theme.data({"x": [0]})).mark_rule(color=theme.FAINT).encode(horizontal),
        alt.Chart(theme.data({"x": [null]})).mark_rule(color=theme.GREY, strokeDash=[2, 3]).encode(horizontal),
        text(
            rows[starts] - 1,
            [groups[int(index)] for index in np.flatnonzero(starts)],
            margin,
            fontWeight="bold",
        ),
        *(
            text(
                rows[grouped == nested],
                [labels[int(i)] for i in np.flatnonzero(grouped == nested)],
                margin + 12 * nested,
            )
            for nested in (False, True)
        ),
        text(rows, remarks, -20, align="right"),
        text([-1.2], [remark_heading], -20, align="right", fontWeight="bold"),
        text([-1.2], ["VE"], figures, align="right", fontWeight="bold"),
        text([-1.2], ["Interval"], figures + 16, fontWeight="bold"),
    ]
    names = [item.name for item in series]
    legend = alt.Legend(title=None, direction="vertical") if len(series) > 1 else None
    colour = alt.Color("series:N", legend=legend).scale(domain=names, range=theme.PALETTE)
    shape = alt.Shape("series:N", legend=legend).scale(domain=names, range=["square", "circle", "diamond"])
    for offset, item in enumerate(series):
        known = present[offset]
        at = (rows + present[:offset].sum(axis=0))[known]
        ve, lower, upper = item.ve[known], item.lower[known], item.upper[known]
        columns = {
            "row": at,
            "x": np.maximum(lower, left),
            "to": np.maximum(upper, left),
            "series": np.full(at.size, item.name),
        }
        points = {**columns, "x": ve}
        ink = theme.PALETTE[offset] if offset else theme.INK
        layers += [
            alt.Chart(theme.data(columns)).mark_rule(strokeWidth=1.5).encode(horizontal, vertical, colour, x2="to:Q"),
            _marks(columns, lower < left, shape="triangle-left").encode(horizontal, vertical, colour),
            _marks(points, ve >= left).encode(horizontal, vertical, colour, shape),
            text(at, [percent(value) for value in ve], figures, align="right", color=ink),
            text(at, [percent_range(*pair) for pair in zip(lower, upper, strict=True)], figures + 16, color=ink),
        ]
    subtitle = f"{series[0].name}. " if len(series) == 1 else ""
    subtitle += f"Dotted line: the null, {stated(null)}."
    if any((item.lower < left).any() for item in series):
        subtitle += " An arrow marks a limit beyond the axis."
    return alt.layer(*layers).properties(
        width=_PLOT_WIDTH, height=_ROW_HEIGHT * lines, title=theme.title(title, subtitle)
    )


def _marks(columns: dict[str, Any], keep: Any, **style: Any) -> theme.Chart:
    kept = theme.data({key: values[keep] for key, values in columns.items()})
    return alt.Chart(kept).mark_point(filled=True, opacity=1, size=70, **style)
