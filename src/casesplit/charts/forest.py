"""Forest plots: each row's estimate and interval, with arrows where a limit runs off the axis."""

import math
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.charts.fonts import ems, missing_characters, spelled_out
from casesplit.core.effect_scale import EFFICACY, EffectScale
from casesplit.core.errors import InputError
from casesplit.core.rounding import number, p_value, stated, versus, whole, yes_no
from casesplit.core.split import ARMS
from casesplit.core.table import printable
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.inference.pooling.pool import Pooling
from casesplit.inference.sensitivity import Sensitivity

MAX_FOREST_ROWS = 200
_ROWS_A_PAGE = 24  # with a heading for every other one, they still fit on a page at full size
_ROW_HEIGHT, _PLOT_WIDTH, _TYPE_SIZE, _GAP, _INDENT = 21, 260, 12, 18, 12
_LABEL_LETTERS, _LABEL_LINES = 36, 4
_WRAPPED_LINE = 0.68  # of a row's height


@dataclass(frozen=True)
class Series:
    """One set of estimates and limits, with a value for each row; NaN where a row has none."""

    name: str
    estimate: Any
    lower: Any
    upper: Any


class Row(NamedTuple):
    """`remark` stands just left of the plot, in one column or several, and is usually the cases."""

    label: str
    group: str
    remark: str | Sequence[str]


class Axis(NamedTuple):
    """A forest plot's scale. `caption` says what its `dotted` lines are, and `show` words an estimate and limits."""

    encoding: alt.X
    ends: tuple[float, float]
    no_effect: float
    dotted: Sequence[float]
    caption: str
    show: Callable[[float, float, float], str]
    reversed: bool = False


def draw_forest(result: Any) -> theme.Chart:
    """The efficacy table of any result that has one, as `efficacy`."""
    return _of_efficacy(result.efficacy, slice(None))


def pages(efficacy: EfficacyRows) -> list[theme.Chart]:
    """The plot in even pieces that each fit on a page."""
    size = checked_size(len(efficacy.labels))
    count = math.ceil(size / _ROWS_A_PAGE)
    return [
        _of_efficacy(efficacy, slice(rows[0], rows[-1] + 1), f" (part {part} of {count})" if count > 1 else "")
        for part, rows in enumerate(np.array_split(np.arange(size), count), start=1)
    ]


def checked_size(rows: int) -> int:
    if rows > MAX_FOREST_ROWS:
        raise InputError(f"the table has {rows:,} rows", f"a forest plot takes at most {MAX_FOREST_ROWS}")
    return rows


def _of_efficacy(efficacy: EfficacyRows, rows: slice, part: str = "") -> theme.Chart:
    """The forest plot of these `rows` of an efficacy table, with `part` added to its title."""
    checked_size(len(efficacy.labels))
    data = {key: values[rows] for key, values in efficacy.data().items()}
    counts = [
        [
            whole(cases) + ("" if np.isnan(people) else f"/{whole(people)}")
            for cases, people in zip(data[f"{arm}_cases"], data[f"{arm}_participants"], strict=True)
        ]
        for arm in ARMS
    ]
    measure = "cases/at risk" if efficacy.has_participants else "cases"
    return _forest_of(
        list(map(Row, data["label"], data["group"], zip(*counts, strict=True))),
        [Series(f"{efficacy.effect.heading} and {efficacy.interval.name}", data["ve"], data["lower"], data["upper"])],
        efficacy.null,
        title=efficacy.title + part,
        remark_heading=[f"{arm}\n{measure}" for arm in efficacy.arms],
        estimate_heading=efficacy.estimate_heading,
        caveat=efficacy.caveat,
        effect=efficacy.effect,
    )


def _wrapped(labels: Sequence[str]) -> list[list[str]]:
    """Each label's lines. One that is too long even so is cut, and numbered if that makes it read like another."""
    lines = {
        label: tuple(textwrap.wrap(printable(label), _LABEL_LETTERS, max_lines=_LABEL_LINES, placeholder="…"))
        for label in labels
    }
    sharing = Counter(lines.values())
    seen: Counter[tuple[str, ...]] = Counter()
    for label, wrapped in lines.items():
        if wrapped and sharing[wrapped] > 1:
            seen[wrapped] += 1
            lines[label] = (*wrapped[:-1], f"{wrapped[-1]} ({seen[wrapped]})")
    return [list(lines[label]) for label in labels]


class _Text(NamedTuple):
    row: float
    x: float
    text: str
    align: str = "left"
    bold: bool = False
    ink: str = theme.INK


def _width(texts: Sequence[str], *, bold: bool = False) -> float:
    missing = missing_characters("".join(texts), built_in=False)
    return _TYPE_SIZE * max((ems(spelled_out(text, missing), bold) for text in texts), default=0)


def _left_side(
    entries: Sequence[Row], depths: Any, remark_headings: Sequence[str]
) -> tuple[list[_Text], list[float], float]:
    """The words left of the plot; the row at which each entry starts; and the row after the last."""
    labels, groups = _wrapped([entry.label for entry in entries]), _wrapped([entry.group for entry in entries])
    remarks = [[entry.remark] if isinstance(entry.remark, str) else entry.remark for entry in entries]
    texts: list[_Text] = []
    edges: list[float] = []  # the right edge of each column of remarks, in pixels from the plot
    edge = -float(_GAP)
    for column, heading in reversed(list(enumerate(remark_headings))):
        lines = [
            line for part in heading.split("\n") for line in textwrap.wrap(printable(part), _LABEL_LETTERS * 2 // 3)
        ]
        texts += [
            _Text(-1.2 - up * _WRAPPED_LINE, edge, line, "right", True) for up, line in enumerate(reversed(lines))
        ]
        edges.insert(0, edge)
        edge -= max(_width(lines, bold=True), _width([remark[column] for remark in remarks])) + _GAP
    margin = edge - _INDENT - _width([line for lines in (*labels, *groups) for line in lines], bold=True)
    starts = []
    row = 0.0
    for index, entry in enumerate(entries):
        if entry.group and (index == 0 or entry.group != entries[index - 1].group):
            texts += [_Text(row + k * _WRAPPED_LINE, margin, line, bold=True) for k, line in enumerate(groups[index])]
            row += 1 + (len(groups[index]) - 1) * _WRAPPED_LINE
        starts.append(row)
        x = margin + _INDENT if entry.group else margin
        texts += [_Text(row + k * _WRAPPED_LINE, x, line) for k, line in enumerate(labels[index])]
        texts += [_Text(row, at, remark, "right") for at, remark in zip(edges, remarks[index], strict=True)]
        row += max(depths[index], 1 + (len(labels[index]) - 1) * _WRAPPED_LINE)
    return texts, starts, row


def _forest_of(
    entries: Sequence[Row],
    series: Sequence[Series],
    null: float,
    *,
    title: str = "Vaccine efficacy",
    remark_heading: str | Sequence[str] = "Cases, vaccine v control",
    estimate_heading: str = "VE, % (interval)",
    caveat: str = "",
    effect: EffectScale = EFFICACY,
) -> theme.Chart:
    """A forest plot of VEs."""
    lowest = min(np.min(item.lower[np.isfinite(item.lower)], initial=0) for item in series)
    left = np.floor(min(max(lowest, -1), null - 0.05) * 5) / 5
    horizontal = alt.X("x:Q", title=effect.title, axis=theme.effect_axis(effect, tickCount=6)).scale(
        domain=[left, 1], nice=False, reverse=effect.reversed
    )
    dotted = f"Dotted line: the null, {effect.stated(null)}."
    axis = Axis(horizontal, (left, 1), 0, [null], dotted, effect.estimate_or_limit, effect.reversed)
    return forest_plot(entries, series, axis, title, remark_heading, estimate_heading, caveat)


def forest_plot(
    entries: Sequence[Row],
    series: Sequence[Series],
    axis: Axis,
    title: str,
    remark_heading: str | Sequence[str],
    estimate_heading: str,
    caveat: str = "",
) -> theme.Chart:
    """A forest plot. Each entry takes a line for each of the series that has a value for it."""
    present = np.array([~np.isnan(item.lower) for item in series])
    headings = [remark_heading] if isinstance(remark_heading, str) else remark_heading
    texts, starts, lines = _left_side(entries, np.maximum(present.sum(axis=0), 1), headings)
    vertical = alt.Y("row:Q", axis=None).scale(domain=[lines - 0.4, -0.6], nice=False)
    horizontal, (left, right) = axis.encoding, axis.ends
    arrows = ["triangle-left", "triangle-right"][:: -1 if axis.reversed else 1]
    layers = [
        theme.chart({"x": [axis.no_effect]}).mark_rule(color=theme.FAINT).encode(horizontal),
        theme.reference_lines({"x": axis.dotted}).encode(horizontal),
    ]
    estimates_x = _PLOT_WIDTH + _GAP
    texts.append(_Text(-1.2, estimates_x, estimate_heading, bold=True))
    texts += [_Text(row, estimates_x, "not estimable") for row in np.array(starts)[~present.any(axis=0)]]
    names = [item.name for item in series]
    legend = alt.Legend(title=None, direction="vertical") if len(series) > 1 else None
    colour = alt.Color("series:N", legend=legend).scale(domain=names, range=theme.PALETTE)
    shape = alt.Shape("series:N", legend=legend).scale(domain=names, range=["square", "circle", "diamond"])
    for offset, item in enumerate(series):
        known = present[offset]
        at = (starts + present[:offset].sum(axis=0))[known]
        estimate, lower, upper = item.estimate[known], item.lower[known], item.upper[known]
        columns = {
            "row": at,
            "x": np.clip(lower, left, right),
            "to": np.clip(upper, left, right),
            "series": np.full(at.size, item.name),
        }
        points = {**columns, "x": estimate}
        ink = theme.PALETTE[offset] if offset else theme.INK
        layers += [
            theme.chart(columns).mark_rule(strokeWidth=1.5).encode(horizontal, vertical, colour, x2="to:Q"),
            _marks(columns, lower < left, shape=arrows[0]).encode(horizontal, vertical, colour),
            _marks({**columns, "x": columns["to"]}, upper > right, shape=arrows[1]).encode(
                horizontal, vertical, colour
            ),
            _marks(points, (estimate >= left) & (estimate <= right)).encode(horizontal, vertical, colour, shape),
        ]
        shown = map(axis.show, estimate, lower, upper)
        texts += [_Text(row, estimates_x, text, ink=ink) for row, text in zip(at, shown, strict=True)]
    subtitle = f"{series[0].name}. " if len(series) == 1 else ""
    subtitle += axis.caption
    if any((item.lower < left).any() or (item.upper > right).any() for item in series):
        subtitle += " An arrow marks a limit beyond the axis."
    plot = alt.layer(*layers, _text_layer(texts, vertical))
    return theme.framed(plot, title, subtitle, caveat, width=_PLOT_WIDTH, height=_ROW_HEIGHT * lines)


def _text_layer(texts: Sequence[_Text], vertical: alt.Y) -> theme.Chart:
    rows = theme.chart(dict(zip(_Text._fields, zip(*texts, strict=True), strict=True)))
    style = {"x": "datum.x", "align": "datum.align", "fontWeight": "datum.bold ? 700 : 400", "color": "datum.ink"}
    by_row: dict[str, Any] = {key: {"expr": value} for key, value in style.items()}
    return rows.mark_text(**by_row).encode(vertical, text="text:N")


def _marks(columns: dict[str, Any], keep: Any, **style: Any) -> theme.Chart:
    kept = theme.chart({key: values[keep] for key, values in columns.items()})
    return kept.mark_point(filled=True, opacity=1, size=70, **style)


def draw_pooled(pooling: Pooling) -> theme.Chart:
    """The forest plot, with partially pooled estimates under the raw ones and each set's common and average VE."""
    analysis, labels = pooling.raw.analysis, pooling.raw.table.labels
    rows, estimates = [], []
    absent = (np.nan,) * 3
    for pooled in pooling.sets.values():
        heading = f"{pooled.name} (heterogeneity p {p_value(pooled.heterogeneity.p_value)})"
        partial = pooled.partial.rows
        for place, row in enumerate(map(int, pooled.rows)):
            rows.append(Row(labels[row], heading, versus(analysis.split.vaccine[row], analysis.split.control[row])))
            unpooled = analysis.ve[row], analysis.confidence.lower[row], analysis.confidence.upper[row]
            estimates.append([unpooled, (partial.median[place], partial.lower[place], partial.upper[place]), absent])
        rows.append(Row("Common VE", heading, versus(pooled.vaccine_cases, pooled.control_cases)))
        estimates.append([absent, absent, (pooled.ve, pooled.confidence.lower, pooled.confidence.upper)])
        average = pooled.partial.average
        rows.append(Row("Average VE (random effects)", heading, ""))
        estimates.append([absent, (average.median, average.lower, average.upper), absent])
    names = [
        f"Observed VE and {analysis.confidence.name}",
        f"Partially pooled VE and {pooled.credible.name}",
        f"Common VE and {pooled.confidence.name}",
    ]
    series = [Series(name, *values) for name, values in zip(names, np.transpose(estimates, (1, 2, 0)), strict=True)]
    return _forest_of(rows, series, analysis.settings.null, title=pooling.title, caveat=pooling.raw.efficacy.caveat)


def draw_sensitivity(result: Sensitivity) -> theme.Chart:
    """The credible interval under each prior of the panel."""
    data, main = result.rows().data, result.panel[0]
    rows = [
        Row(prior, "Other priors" if index else "Your prior", yes_no(conflict))
        for index, (prior, conflict) in enumerate(zip(data["prior"], data["conflict"], strict=True))
    ]
    estimates = [data[key].copy() for key in ("median", "lower", "upper")]
    for point in result.tipping_points:
        if 0 < point.count < np.inf:
            label = f"Centred on VE {stated(point.ve)}, worth {number(point.count, 3)} cases"
            rows.append(Row(label, "Tipping points", ""))
            credible = result.at(point).credible
            for values, value in zip(estimates, (credible.median, credible.lower, credible.upper), strict=True):
                values.append(value)
    return _forest_of(
        rows,
        [Series(f"Posterior median and {main.credible.name}", *map(np.array, estimates))],
        result.null,
        title=f"{versus(int(main.split.vaccine), int(main.split.control))} cases under each prior",
        caveat=main.efficacy.caveat,
        remark_heading="Conflict with data",
    )
