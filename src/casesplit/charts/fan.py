"""A blinded trial's cases so far, and the fan of those to come."""

import altair as alt
import numpy as np

from casesplit.charts import theme, time_axis
from casesplit.core.rounding import counted, whole
from casesplit.planning.scenario import DAYS_A_MONTH
from casesplit.timeline.forecast import Forecast

MOST_LOOKS, POINTS = 8, 80


def draw(forecast: Forecast) -> theme.Chart:
    start, past, target = forecast.start, forecast.history, int(forecast.planned[-1])
    counts = np.unique(np.linspace(forecast.cases + 1, target, POINTS).round().astype(np.int64))
    counts = counts if target > forecast.cases else counts[:0]
    months = np.vstack([np.full(5, forecast.elapsed), forecast.months(counts)])
    counts = np.append(forecast.cases, counts)
    # A long tail would squeeze everything else into a corner.
    finite = np.isfinite(months)
    edge = 1.04 * min(months[finite].max(), 2.5 * months[finite[:, 2], 2].max())
    places = time_axis.positions(np.minimum(months, 100 * edge), start)

    top = 1.05 * max(target, forecast.cases)
    vertical = alt.Y("cases:Q", title="Cases, both arms together").scale(domain=[0, top], nice=False)
    horizontal = time_axis.along("at", edge, start)
    names = ["Observed", "Median", "80% range", "95% range"]
    colour = alt.Color("part:N", legend=alt.Legend(title=None, symbolType="square", symbolOpacity=1)).scale(
        domain=names, range=[theme.INK, theme.BLUE, "#8FC1DD", "#D1E6F1"]
    )

    def part(name: str, **columns: object) -> theme.Chart:
        rows = {"cases": counts, **columns}
        return alt.Chart(theme.data(rows | {"part": [name] * np.size(rows["at"])})).encode(  # type: ignore[arg-type]
            horizontal, vertical.stack(None), colour
        )

    # Weeks, not days, so that no one participant's date can be read from the chart.
    days = np.append(np.arange(past.days, 0, -7), 0)[::-1]
    seen = time_axis.positions(forecast.elapsed - (past.days - days) / DAYS_A_MONTH, start)
    looks = forecast.planned[np.unique(np.linspace(0, len(forecast.planned) - 1, MOST_LOOKS).round().astype(int))]
    numbers = np.searchsorted(forecast.planned, looks) + 1
    labels = [f"Look {number}: {whole(cases)}" for number, cases in zip(numbers, looks, strict=True)]
    levels = alt.Chart(theme.data({"cases": looks, "label": labels})).encode(vertical)
    cut = alt.Chart(theme.data({"at": seen[-1:]})).encode(horizontal)
    return alt.layer(
        part(names[3], at=places[:, 0], until=places[:, 4])
        .mark_area(orient="horizontal", clip=True)
        .encode(x2="until:Q"),
        part(names[2], at=places[:, 1], until=places[:, 3])
        .mark_area(orient="horizontal", clip=True)
        .encode(x2="until:Q"),
        levels.mark_rule(color=theme.GREY, strokeDash=[2, 3]),
        levels.mark_text(align="left", dx=6, color=theme.GREY).encode(text="label:N", x=alt.value(theme.WIDTH)),
        cut.mark_rule(color=theme.GREY),
        cut.mark_text(dy=-7, color=theme.GREY, text="Cut").encode(y=alt.value(0)),
        part(names[1], at=places[:, 2]).mark_line(clip=True),
        part(names[0], at=seen, cases=np.append(0, np.cumsum(past.cases))[days]).mark_line(),
    ).properties(
        width=theme.WIDTH,
        height=theme.HEIGHT,
        title=theme.title(
            forecast.title,
            f"{counted(forecast.cases, 'case')} so far. Incidence "
            f"{'follows the projected curve' if forecast.follows_curve else 'stays at its recent level'}",
        ),
    )
