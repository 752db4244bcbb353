"""Charts of a blinded trial's progress: its cases so far with the fan of those to come, and its enrolment."""

import datetime
from collections.abc import Callable
from typing import Any

import altair as alt
import numpy as np
from numpy.typing import ArrayLike

from casesplit.accrual.ranges import analysis_name
from casesplit.calendar.forecast.forecast import Forecast
from casesplit.calendar.forecast.projection import DAYS_A_YEAR, Projection
from casesplit.calendar.forecast.text import LONG_WAIT_MONTHS, MOST_LOOKS, course
from casesplit.charts import theme
from casesplit.core.arrays import Floats
from casesplit.core.rounding import counted
from casesplit.plan.scenario import DAYS_A_MONTH

POINTS = 60
OBSERVED, MEDIAN, INNER, OUTER = "Observed", "Median", "80% range", "95% range"
_MEDIAN_COLUMN = 2  # of five quantiles, from the 2.5% to the 97.5%
_ENROLMENT_POINTS = 200


def draw_fan(forecast: Forecast) -> theme.Chart:
    """A blinded trial's cases so far and the fan of those to come, over the incidence that was fitted to them."""
    projection = forecast.projection
    counts = np.unique(np.linspace(projection.cases + 1, projection.planned[-1], POINTS).round().astype(np.int64))
    if not projection.to_go:
        counts = counts[:0]
    months = np.vstack([np.full(5, projection.elapsed), projection.months(counts)])
    # A long tail would squeeze everything else into a corner.
    finite = np.isfinite(months)
    last_month = 1.04 * min(months[finite].max(), 2 * months[finite[:, _MEDIAN_COLUMN], _MEDIAN_COLUMN].max())
    last_month = min(last_month, projection.elapsed + LONG_WAIT_MONTHS)
    panels = [
        _cases(projection, np.append(projection.cases, counts), months, last_month),
        _incidence(projection, last_month),
    ]
    subtitle = (
        f"{counted(projection.cases, 'case')} so far. The forecast assumes that incidence "
        f"{course(projection, forecast.shape)}"
    )
    return alt.vconcat(*panels, spacing=16).properties(title=theme.title(forecast.title, subtitle))


def _part(name: str, horizontal: Any, vertical: Any, **columns: Any) -> theme.Chart:
    """A chart of these columns, in the colour of the part of the legend called `name`."""
    colour = alt.Color("part:N", legend=alt.Legend(title=None, symbolType="square", symbolOpacity=1)).scale(
        domain=[OBSERVED, MEDIAN, INNER, OUTER], range=[theme.INK, theme.BLUE, "#8FC1DD", "#D1E6F1"]
    )
    rows = theme.chart(columns | {"part": [name] * len(columns["at"])})
    return rows.encode(horizontal, vertical.stack(None), colour)


def _cut(projection: Projection, horizontal: Any) -> theme.Chart:
    return theme.chart({"at": theme.time_positions([projection.elapsed], projection.start)}).encode(horizontal)


def _cases(projection: Projection, counts: Any, months: Any, last_month: float) -> theme.Chart:
    """The pooled cases so far, and the forecast's median and ranges, up to `last_month`.

    `months` has five quantiles of the time to each of `counts`, from the 2.5% to the 97.5%.
    """
    # An infinite month is drawn far beyond the edge of the chart.
    places = theme.time_positions(np.minimum(months, 100 * last_month), projection.start)
    history = projection.history
    top = 1.05 * max(projection.planned[-1], projection.cases)
    vertical = alt.Y("cases:Q", title="Cases, all arms together").scale(domain=[0, top], nice=False)
    horizontal = theme.time_axis("at", last_month, projection.start)
    axes = horizontal, vertical
    bands = [
        _part(name, *axes, cases=counts, at=places[:, band], until=places[:, -1 - band])
        .mark_area(orient="horizontal", clip=True)
        .encode(x2="until:Q")
        for band, name in enumerate((OUTER, INNER))
    ]
    # Weeks, not days, so that no one participant's date can be read from the chart.
    days = np.append(np.arange(history.days, 0, -7), 0)[::-1]
    seen = theme.time_positions(projection.elapsed - (history.days - days) / DAYS_A_MONTH, projection.start)
    looks = len(projection.planned)
    shown = list(range(looks))
    if looks > MOST_LOOKS:  # only the next analysis and the final one
        shown = sorted({min(sum(look.passed for look in projection.looks), looks - 1), looks - 1})
    labels = [f"{analysis_name(index + 1, looks)}: {counted(projection.planned[index], 'case')}" for index in shown]
    levels = theme.chart({"cases": projection.planned[shown], "label": labels}).encode(vertical)
    return alt.layer(
        *bands,
        levels.mark_rule(color=theme.GREY, strokeDash=theme.DOTTED),
        levels.mark_text(align="left", dx=6, color=theme.GREY).encode(text="label:N", x=alt.value(theme.WIDTH)),
        _cut(projection, horizontal).mark_rule(color=theme.GREY),
        _cut(projection, horizontal).mark_text(dy=-7, color=theme.GREY, text="Data cut").encode(y=alt.value(0)),
        _part(MEDIAN, *axes, cases=counts, at=places[:, _MEDIAN_COLUMN]).mark_line(clip=True),
        _part(OBSERVED, *axes, at=seen, cases=np.append(0, np.cumsum(history.cases))[days]).mark_line(),
    ).properties(width=theme.WIDTH, height=0.8 * theme.HEIGHT)


def _incidence(projection: Projection, last_month: float) -> theme.Chart:
    """Each week's observed incidence, with the fitted median and ranges, up to `last_month`."""
    months, rates = projection.incidence()
    inside = months <= last_month + 7 / DAYS_A_MONTH
    places, rates = theme.time_positions(months[inside], projection.start), rates[inside]
    cases = projection.weekly(projection.history.cases)
    years = projection.weekly(projection.history.at_risk) / DAYS_A_YEAR
    # A week with few people at risk would set the scale by chance.
    weeks = np.flatnonzero(years > years.max() / 10)
    seen = theme.time_positions(projection.elapsed - (len(years) - weeks - 0.5) * 7 / DAYS_A_MONTH, projection.start)
    observed = cases[weeks] / years[weeks]
    top = min(1.05 * max(rates.max(), observed.max()), 2.5 * max(rates[:, _MEDIAN_COLUMN].max(), observed.max()))
    vertical = alt.Y("rate:Q", title="Cases per person-year, by week").scale(domain=[0, top], nice=False)
    horizontal = theme.time_axis("at", last_month, projection.start)
    axes = horizontal, vertical
    bands = [
        _part(name, *axes, at=places, rate=rates[:, low], upper=rates[:, -1 - low])
        .mark_area(clip=True)
        .encode(y2="upper:Q")
        for low, name in enumerate((OUTER, INNER))
    ]
    return alt.layer(
        *bands,
        _cut(projection, horizontal).mark_rule(color=theme.GREY),
        _part(MEDIAN, *axes, at=places, rate=rates[:, _MEDIAN_COLUMN]).mark_line(clip=True),
        _part(OBSERVED, *axes, at=seen, rate=observed).mark_circle(size=20, opacity=1),
    ).properties(width=theme.WIDTH, height=0.6 * theme.HEIGHT)


def draw_enrolment(
    cut: datetime.date,
    enrolled_by: Callable[[Any], ArrayLike],
    planned: Callable[[Any], Floats | None],
    start: datetime.date,
) -> theme.Chart:
    """Enrolment so far, against the plan's.

    `start` is the earlier of the planned start and the first enrolment.
    """
    since = np.unique(np.linspace(-1, (cut - start).days, _ENROLMENT_POINTS).round().astype(int))
    days = np.datetime64(start) + since.astype("timedelta64[D]")
    months = (since + 1) / DAYS_A_MONTH
    curves = {"Enrolled": enrolled_by(days)}
    if (plan := planned(days)) is not None:
        curves["Planned"] = plan
    rows = {
        "when": np.tile(theme.time_positions(months, start), len(curves)),
        "people": np.concatenate(list(curves.values())),
        "curve": np.repeat(list(curves), days.size),
    }
    names = list(curves)
    legend = alt.Legend(title=None)
    plot = (
        theme.chart(rows)
        .mark_line()
        .encode(
            theme.time_axis("when", months[-1], start),
            alt.Y("people:Q", title="Participants", axis=alt.Axis(grid=True, tickCount=6)),
            *theme.line_styles("curve", names, legend, [theme.BLUE, theme.GREY], [theme.SOLID, theme.DASHED]),
        )
    )
    return theme.framed(plot, "Cumulative enrolment", height=0.7 * theme.HEIGHT)
