"""The chance that a harm bound has sounded, case by case."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import stated
from casesplit.safety.harm_bound import HarmBound


def draw(result: HarmBound) -> theme.Chart:
    rule = result.rule
    curves = {
        "No effect (false alarms)": rule.false_alarms,
        **{f"VE {stated(ve)}": chances for ve, chances in result.alarms.items()},
    }
    kept = np.unique(np.geomspace(1, rule.cases.size, 1000).round().astype(int) - 1)
    rows = {
        "cases": np.tile(rule.cases[kept], len(curves)),
        "chance": np.concatenate([values[kept] for values in curves.values()]),
        "truth": np.repeat(list(curves), kept.size),
    }
    legend = alt.Legend(title=None, symbolType="stroke")
    return (
        alt.Chart(theme.data(rows))
        .mark_line(interpolate="step-after")
        .encode(
            alt.X("cases:Q", title="Cases in both arms", axis=alt.Axis(tickCount=8, tickMinStep=1)).scale(
                zero=False, nice=False
            ),
            alt.Y("chance:Q", title="Chance of an alarm so far", axis=theme.percent_axis(grid=True, tickCount=5)).scale(
                domain=[0, 1]
            ),
            alt.Color("truth:N", legend=legend).scale(domain=list(curves)),
            alt.StrokeDash("truth:N", legend=legend).scale(domain=list(curves)),
        )
        .properties(
            width=theme.WIDTH,
            height=theme.HEIGHT - 40,
            title=theme.title(
                "Alarms from the harm bound",
                f"Checked at every case. One-sided tail {rule.tail:.15g}; exposure ratio {rule.ratio:.4g}",
            ),
        )
    )
