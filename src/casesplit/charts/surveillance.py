"""Charts of safety surveillance: the boundary for a signal, each outcome's path, and how soon a signal comes."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import chance, error_rate, number
from casesplit.core.table import printable, shortened
from casesplit.safety.signals.baseline import NO_BOUND
from casesplit.safety.signals.design import SurveillanceDesign
from casesplit.safety.signals.monitor import SIGNAL
from casesplit.safety.signals.results import DECISIONS, MonitoredOutcome, Surveillance

_BOUNDARY_LOOKS_MARKED, _BOUNDARY_POINTS = 30, 2000
MOST_OUTCOMES = 12  # as many as fit a page
_ACROSS, _PATH_LOOKS_MARKED, _PATH_POINTS = 3, 40, 1000
_SERIES = {
    "Observed": (theme.INK, theme.SOLID),
    "Signal at or above": (theme.VERMILION, theme.DASHED),
    "Expected": (theme.GREY, theme.DOTTED),
}
_POWER_POINTS = 500


def draw_signal_bound(design: SurveillanceDesign) -> theme.Chart:
    """The boundary of a design for safety surveillance, against the cases that the null and the target would bring."""
    rule, rows = design.rule, design.rows().data
    baseline, sizes = rule.baseline, rule.bound.sizes
    split = "cases" in rows  # between a risk window and a comparison window
    known = np.flatnonzero([bound is not None for bound in rows["bound"]])
    known = known[theme.evenly(known.size, _BOUNDARY_POINTS)]
    end, top = float(sizes[-1]), float(rule.bound.counts[known].max()) * 1.1
    horizontal = alt.X(
        "size:Q", title="Cases in both windows" if split else "Expected cases", axis=alt.Axis(tickCount=8)
    )
    horizontal = horizontal.scale(domain=[0, end], nice=False)
    vertical = alt.Y("count:Q", title="Cases in the risk window" if split else "Observed cases").scale(domain=[0, top])
    names = [
        "Signal at or above",
        *(f"Mean at a risk ratio of {ratio:g}" for ratio in (rule.risk_ratio, baseline.null)),
    ]
    legend = alt.Legend(title=None, symbolType="stroke")
    colours, dashes = [theme.VERMILION, theme.BLUE, theme.GREY], [theme.SOLID, theme.DASHED, theme.DOTTED]
    styles = theme.line_styles("series", names, legend, colours, dashes)

    def line(x: list[float], y: list[float], name: str, **mark: object) -> theme.Chart:
        points = theme.chart({"size": x, "count": y, "series": [name] * len(x)})
        return points.mark_line(clip=True, **mark).encode(horizontal, vertical, *styles)

    x, y = sizes[known].tolist(), rule.bound.counts[known].tolist()
    if rule.bound.continuous:
        layers = [line([rule.testing.start, *x], [y[0], *y], names[0], interpolate="step-before")]
    else:
        few = known.size <= _BOUNDARY_LOOKS_MARKED
        marks = alt.OverlayMarkDef(color=theme.VERMILION, size=40) if few else False
        layers = [line(x, y, names[0], interpolate="linear" if few else "step-after", point=marks)]
    for ratio, name in zip((rule.risk_ratio, baseline.null), names[1:], strict=True):
        layers.append(line([0, end], [0, baseline.mean_cases(end, ratio)], name, strokeWidth=1.2))
    power = f"power {chance(design.power)} at a risk ratio of {number(rule.risk_ratio)}"
    subtitle = f"Type I error {error_rate(design.alpha)}; {power}"
    return theme.framed(alt.layer(*layers), "The boundary for a signal", subtitle)


def _outcome_times(outcome: MonitoredOutcome, small: bool) -> tuple[list[object], alt.X]:
    """Each row's place on the horizontal axis, and that axis: of dates, of the table's weeks, or of row numbers."""
    dates, weeks = outcome.data.dates, outcome.data.labels
    ticks = 3 if small else 8
    if dates[0] is not None:
        axis = alt.Axis(tickCount=ticks, format="%Y-%m-%d", labelOverlap="greedy", labelFlush=True)
        return [str(date) for date in dates], alt.X("time:T", title=None, axis=axis).scale(type="utc")
    numbers = [int(week) for week in weeks if week and week.isdecimal()]
    numbered = len(numbers) == len(weeks) and numbers == sorted(numbers)
    axis = alt.Axis(tickCount=ticks, tickMinStep=1, format="d")
    horizontal = alt.X("time:Q", title=outcome.data.period.capitalize() if numbered else "Analysis", axis=axis).scale(
        zero=False, nice=False
    )
    return [*numbers] if numbered else [*range(1, len(weeks) + 1)], horizontal


def _outcome_panel(outcome: MonitoredOutcome, small: bool) -> theme.Chart:
    """One outcome's cases, boundary and expected cases over time. A `small` one is a panel among several."""
    test = outcome.test
    times, horizontal = _outcome_times(outcome, small)
    rows = np.union1d(np.linspace(0, len(times) - 1, _PATH_POINTS).round().astype(int), test.last)
    bounded = rows[rows <= test.last]
    bounded = bounded[test.bounds[bounded] < NO_BOUND]
    lines = [(rows, test.counts.cases), (bounded, test.bounds), (rows, test.expected)]
    data = {
        "time": [times[row] for drawn_rows, _ in lines for row in drawn_rows],
        "cases": np.concatenate([values[drawn_rows] for drawn_rows, values in lines]),
        "series": np.repeat(list(_SERIES), [drawn_rows.size for drawn_rows, _ in lines]),
    }
    counted = "Cumulative cases" + (" in the risk window" if test.rule.baseline.name == "split" else "")
    vertical = alt.Y("cases:Q", title=None if small else counted, axis=alt.Axis(tickCount=5, tickMinStep=1))
    colours, dashes = zip(*_SERIES.values(), strict=True)
    legend = alt.Legend(title=None, symbolType="stroke")
    colour, dash = theme.line_styles("series", list(_SERIES), legend, colours, dashes)
    base = theme.chart(data)
    layers = [base.mark_line(strokeWidth=1.5).encode(horizontal, vertical, colour, dash)]
    if len(times) <= (_PATH_LOOKS_MARKED if not small else 1):
        layers.append(base.mark_circle(size=18, opacity=1).encode(horizontal, vertical, colour))
    if test.decision == SIGNAL:
        signal = theme.chart({"time": [times[test.last]], "cases": [int(test.counts.cases[test.last])]})
        layers.append(signal.mark_point(size=160, color=theme.VERMILION, opacity=1).encode(horizontal, vertical))
    return alt.layer(*layers)


def _outcome_state(outcome: MonitoredOutcome) -> str:
    return f"{DECISIONS[outcome.test.decision]}, at {outcome.when}"


def _signals_first(outcome: MonitoredOutcome) -> tuple[bool, float]:
    return outcome.test.decision != SIGNAL, -float(outcome.test.llr[outcome.test.last])


def draw_signal_path(result: Surveillance) -> theme.Chart:
    """Each outcome's cases so far, against the boundary for a signal and the cases expected."""
    name = "Cases against the boundary for a signal"
    if len(result.outcomes) == 1:
        only = result.outcomes[0]
        title = f"{shortened(only.data.name, 40)}: {name.lower()}" if only.data.name else name
        return theme.framed(_outcome_panel(only, small=False), title, _outcome_state(only))
    shown = sorted(result.outcomes, key=_signals_first)[:MOST_OUTCOMES]
    panels = [
        _outcome_panel(outcome, small=True).properties(
            width=185,
            height=120,
            title=alt.Title(
                printable(shortened(outcome.data.name or "", 30)),
                subtitle=printable(shortened(_outcome_state(outcome), 40)),
                fontSize=12,
                subtitleFontSize=10,
                offset=10,
                frame="group",
            ),
        )
        for outcome in shown
    ]
    subtitle = "Cumulative cases. A ring marks a signal."
    if len(shown) < len(result.outcomes):
        subtitle += f" Of {len(result.outcomes)} outcomes, the {len(shown)} that signalled or have the most evidence."
    return alt.concat(*panels, columns=_ACROSS).properties(title=theme.title(name, subtitle))


def draw_signal_power(design: SurveillanceDesign) -> theme.Chart:
    """The chance that safety surveillance has signalled, as it goes on, at several true risk ratios."""
    rule = design.rule
    ratios = [row.risk_ratio for row in design.performance][: len(theme.PALETTE)]
    times = rule.bound.counts if rule.baseline.name == "historical" else rule.bound.sizes
    kept = np.unique(np.geomspace(1, times.size, _POWER_POINTS).round().astype(int) - 1)
    names = [f"{ratio:g}" for ratio in ratios]
    origin = [rule.testing.start if rule.baseline.name != "historical" else 0]
    rows = {
        "time": np.tile(np.append(origin, times[kept]), len(ratios)),
        "chance": np.concatenate([np.append(0, rule.signals(ratio).chances.cumsum()[kept]) for ratio in ratios]),
        "ratio": np.repeat(names, kept.size + 1),
    }
    legend = alt.Legend(title="True risk ratio", symbolType="stroke", titleOrient="left")
    smooth = rule.bound.continuous and rule.baseline.name == "known_rate"
    plot = (
        theme.chart(rows)
        .mark_line(interpolate="linear" if smooth else "step-after")
        .encode(
            alt.X("time:Q", title=f"{rule.baseline.unit.capitalize()}s", axis=alt.Axis(tickCount=8)).scale(
                domain=[0, design.length], nice=False
            ),
            theme.probability_axis("chance", "Cumulative probability of a signal"),
            *theme.line_styles("ratio", names, legend),
        )
    )
    return theme.framed(plot, "How soon a signal comes", height=theme.HEIGHT - 40)
