"""The chance that safety surveillance has signalled, as it goes on, at several true risk ratios."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.safety.signals.design import SurveillanceDesign

_MOST_POINTS = 500


def draw(design: SurveillanceDesign) -> theme.Chart:
    rule = design.rule
    ratios = [row.risk_ratio for row in design.performance][: len(theme.PALETTE)]
    times = rule.bound.counts if rule.baseline.name == "historical" else rule.bound.sizes
    kept = np.unique(np.geomspace(1, times.size, _MOST_POINTS).round().astype(int) - 1)
    names = [f"{ratio:g}" for ratio in ratios]
    origin = [rule.testing.start if rule.baseline.name != "historical" else 0]
    rows = {
        "time": np.tile(np.append(origin, times[kept]), len(ratios)),
        "chance": np.concatenate([np.append(0, rule.signals(ratio).chances.cumsum()[kept]) for ratio in ratios]),
        "ratio": np.repeat(names, kept.size + 1),
    }
    legend = alt.Legend(title="True risk ratio", symbolType="stroke", titleOrient="left")
    smooth = rule.bound.continuous and rule.baseline.name == "known_rate"
    return (
        alt.Chart(theme.data(rows))
        .mark_line(interpolate="linear" if smooth else "step-after")
        .encode(
            alt.X("time:Q", title=f"{rule.baseline.unit.capitalize()}s", axis=alt.Axis(tickCount=8)).scale(
                domain=[0, design.length], nice=False
            ),
            alt.Y("chance:Q", title="Chance of a signal so far", axis=theme.percent_axis(grid=True, tickCount=5)).scale(
                domain=[0, 1]
            ),
            alt.Color("ratio:N", legend=legend).scale(domain=names),
            alt.StrokeDash("ratio:N", legend=legend).scale(domain=names),
        )
        .properties(width=theme.WIDTH, height=theme.HEIGHT - 40, title=theme.title("How soon a signal comes"))
    )
