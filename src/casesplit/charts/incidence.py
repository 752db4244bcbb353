"""Cumulative incidence in each arm, with bands, and the numbers at risk beneath."""

from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import stated, whole
from casesplit.participants.incidence import Incidence

_MOST_STEPS = 800  # finer than the eye can see
_ARMS, _COLOURS = ["Vaccine", "Control"], [theme.BLUE, theme.VERMILION]
_LINE = 17


def draw(incidence: Incidence) -> theme.Chart:
    curves, marks, longest = incidence.curves, incidence.landmarks, incidence.longest
    if curves.time.size > _MOST_STEPS:
        curves = incidence.at(np.union1d(np.linspace(curves.time[0], curves.time[-1], _MOST_STEPS), longest))
    shown = curves.time <= longest[:, None]
    # The band balloons as the last few leave, and would flatten the curves if it set the scale.
    steady = shown & (curves.at_risk >= curves.at_risk[:, :1] / 10)
    top = min(1, 1.08 * max(np.nanmax(curves.upper[steady], initial=0), np.nanmax(curves.risk[shown])))
    columns = {key: getattr(curves, key)[shown] for key in ("risk", "lower", "upper")}
    columns |= {"time": np.tile(curves.time, (2, 1))[shown], "arm": np.repeat(_ARMS, shown.sum(axis=1))}
    axis = alt.Axis(values=marks.time.tolist(), format=",.6~g", labelFlush=False)
    horizontal = alt.X("time:Q", title=incidence.clock, axis=axis).scale(
        domain=[curves.time[0], longest.max()], nice=False
    )

    def vertical(key: str) -> alt.Y:
        axis = theme.percent_axis(tickCount=6, grid=True)
        return alt.Y(f"{key}:Q", title="Cumulative incidence", axis=axis).scale(domain=[0, top], nice=False)

    legend = alt.Legend(title=None, orient="top-left", symbolType="stroke", symbolSize=400, symbolOpacity=1)
    base = alt.Chart(theme.data(columns))
    layers = [
        *(
            base.transform_filter(alt.datum.arm == arm)
            .mark_area(interpolate="step-after", color=colour, opacity=0.16, clip=True)
            .encode(horizontal, vertical("lower"), y2="upper:Q")
            for arm, colour in zip(_ARMS, _COLOURS, strict=True)
        ),
        base.mark_line(interpolate="step-after", strokeWidth=1.8).encode(
            horizontal,
            vertical("risk"),
            alt.Color("arm:N", legend=legend).scale(domain=_ARMS, range=_COLOURS),
            alt.StrokeDash("arm:N", legend=legend).scale(domain=_ARMS, range=[[1, 0], [6, 2]]),
        ),
    ]
    margin = -58 - 3.4 * len(whole(int(marks.at_risk.max())))

    def label(words: str, y: float, **style: Any) -> theme.Chart:
        layer = alt.Chart(theme.data({"text": [words]})).mark_text(align="left", fontSize=11, **style)
        return layer.encode(text="text:N", x=alt.value(margin), y=alt.value(y))

    for block, (heading, counts) in enumerate((("At risk", marks.at_risk), ("Cumulative cases", marks.cases))):
        y = theme.HEIGHT + 54 + block * 3.3 * _LINE
        layers.append(label(heading, y, fontWeight="bold"))
        for row, (arm, colour) in enumerate(zip(_ARMS, _COLOURS, strict=True)):
            figures = alt.Chart(theme.data({"time": marks.time, "text": map(whole, counts[row])})).mark_text(
                fontSize=11
            )
            at = y + (row + 1) * _LINE
            layers += [label(arm, at, color=colour), figures.encode(horizontal, text="text:N", y=alt.value(at))]
    subtitle = f"One minus the Kaplan-Meier estimate. Shaded: pointwise {stated(incidence.level)} confidence band."
    return alt.layer(*layers).properties(
        width=theme.WIDTH, height=theme.HEIGHT, title=theme.title(incidence.title, subtitle)
    )
