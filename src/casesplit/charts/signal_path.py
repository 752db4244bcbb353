"""Each outcome's cases so far, against the bound for a signal and the cases expected."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.table import printable, shortened
from casesplit.safety.signals import text
from casesplit.safety.signals.baseline import NO_BOUND
from casesplit.safety.signals.course import SIGNAL
from casesplit.safety.signals.watch import Surveillance, WatchedOutcome

MOST_OUTCOMES = 12  # as many as fit a page
_ACROSS, _MARKED_LOOKS, _MOST_POINTS = 3, 40, 1000
_SERIES = {
    "Observed": (theme.INK, [1, 0]),
    "Signal at or above": (theme.VERMILION, theme.DASHED),
    "Expected": (theme.GREY, [2, 3]),
}


def _times(outcome: WatchedOutcome, small: bool) -> tuple[list[object], alt.X]:
    dates, weeks, ticks = outcome.weeks.dates, outcome.weeks.labels, 3 if small else 8
    if dates[0] is not None:
        axis = alt.Axis(tickCount=ticks, format="%Y-%m-%d", labelOverlap="greedy", labelFlush=True)
        return [str(date) for date in dates], alt.X("time:T", title=None, axis=axis).scale(type="utc")
    numbers = [int(week) for week in weeks if week and week.isdecimal()]
    numbered = len(numbers) == len(weeks) and numbers == sorted(numbers)
    axis = alt.Axis(tickCount=ticks, tickMinStep=1, format="d")
    horizontal = alt.X("time:Q", title=outcome.weeks.period.capitalize() if numbered else "Look", axis=axis).scale(
        zero=False, nice=False
    )
    return [*numbers] if numbered else [*range(1, len(weeks) + 1)], horizontal


def _panel(outcome: WatchedOutcome, small: bool) -> theme.Chart:
    course, (times, horizontal) = outcome.course, _times(outcome, small)
    rows = np.union1d(np.linspace(0, len(times) - 1, _MOST_POINTS).round().astype(int), course.last)
    bounded = rows[rows <= course.last]
    bounded = bounded[course.bounds[bounded] < NO_BOUND]
    lines = [(rows, course.counts.cases), (bounded, course.bounds), (rows, course.expected)]
    data = {
        "time": [times[row] for own, _ in lines for row in own],
        "cases": np.concatenate([values[own] for own, values in lines]),
        "series": np.repeat(list(_SERIES), [own.size for own, _ in lines]),
    }
    what = "Cases in the risk window" if course.rule.baseline.name == "split" else "Cases"
    vertical = alt.Y("cases:Q", title=None if small else f"{what} so far", axis=alt.Axis(tickCount=5, tickMinStep=1))
    legend, (colours, dashes) = alt.Legend(title=None, symbolType="stroke"), zip(*_SERIES.values(), strict=True)
    colour = alt.Color("series:N", legend=legend).scale(domain=list(_SERIES), range=colours)
    dash = alt.StrokeDash("series:N", legend=legend).scale(domain=list(_SERIES), range=dashes)
    base = alt.Chart(theme.data(data))
    layers = [base.mark_line(strokeWidth=1.5).encode(horizontal, vertical, colour, dash)]
    if len(times) <= (_MARKED_LOOKS if not small else 1):
        layers.append(base.mark_circle(size=18, opacity=1).encode(horizontal, vertical, colour))
    if course.decision == SIGNAL:
        signal = alt.Chart(theme.data({"time": [times[course.last]], "cases": [int(course.counts.cases[course.last])]}))
        layers.append(signal.mark_point(size=160, color=theme.VERMILION, opacity=1).encode(horizontal, vertical))
    return alt.layer(*layers)


def _state(outcome: WatchedOutcome) -> str:
    return f"{text.DECISIONS[outcome.course.decision]}, at {outcome.when}"


def _nearness(outcome: WatchedOutcome) -> tuple[bool, float]:
    return outcome.course.decision != SIGNAL, -float(outcome.course.llr[outcome.course.last])


def draw(result: Surveillance) -> theme.Chart:
    name = "Cases against the bound for a signal"
    if len(result.outcomes) == 1:
        only = result.outcomes[0]
        title = theme.title(
            f"{shortened(only.weeks.name, 40)}: {name.lower()}" if only.weeks.name else name, _state(only)
        )
        return _panel(only, small=False).properties(width=theme.WIDTH, height=theme.HEIGHT, title=title)
    shown = sorted(result.outcomes, key=_nearness)[:MOST_OUTCOMES]
    panels = [
        _panel(own, small=True).properties(
            width=185,
            height=120,
            title=alt.Title(
                printable(shortened(own.weeks.name or "", 30)),
                subtitle=printable(shortened(_state(own), 40)),
                fontSize=12,
                subtitleFontSize=10,
                offset=10,
                frame="group",
            ),
        )
        for own in shown
    ]
    subtitle = "Cases so far. A ring marks a signal."
    if len(shown) < len(result.outcomes):
        subtitle += f" Of {len(result.outcomes)} outcomes, the {len(shown)} that signalled or have the most evidence."
    return alt.concat(*panels, columns=_ACROSS).properties(title=theme.title(name, subtitle))
