"""A heat map over the split and the true VE."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.charts.by_ve import observed_rule
from casesplit.core.arrays import Floats
from casesplit.inference.explanation import Explanation


def split_map(explanation: Explanation, chances: Floats, legend: str, title: str, *subtitles: str) -> theme.Chart:
    bands, counts, cases = explanation.bands, explanation.mapped_counts, explanation.cases
    half = (counts[1] - counts[0]) / 2
    row, column = np.nonzero(chances > 1e-4 * np.nanmax(chances, initial=0))
    cells = {
        "x": np.maximum(counts[column] - half, -0.5),
        "x2": np.minimum(counts[column] + half, cases + 0.5),
        "y": bands[row].round(6),
        "y2": bands[row + 1].round(6),
        "chance": chances[row, column].round(6),
    }
    horizontal = alt.X("x:Q", title=f"Cases in the vaccine arm, of {cases:,}")
    horizontal = horizontal.axis(format=",d", tickCount=min(cases, 10), zindex=1)
    horizontal = horizontal.scale(domain=[-0.5, cases + 0.5], nice=False)
    vertical = alt.Y("y:Q", title="True vaccine efficacy", axis=theme.percent_axis(tickCount=6, zindex=1))
    vertical = vertical.scale(domain=[float(bands[0]), 1], nice=False)
    # The few cells at the edge are far likelier than the rest, and would leave the ridge too pale.
    darkest = max(float(np.quantile(np.nan_to_num(chances).max(axis=axis), 0.9)) for axis in (0, 1)) or 1
    scale = alt.Scale(type="sqrt", domain=[0, darkest], range=["white", "#005A8F"], clamp=True, interpolate="rgb")
    key = alt.Legend(title=legend.split("\n"), orient="right", format=".2~%", tickCount=4, type="gradient")
    heat = alt.Chart(theme.data(cells)).mark_rect(strokeWidth=0.4)
    layers = [
        heat.encode(
            horizontal,
            vertical,
            alt.Fill("chance:Q", scale=scale, legend=key),
            alt.Stroke("chance:Q", scale=scale, legend=None),
            x2="x2:Q",
            y2="y2:Q",
        ),
        *observed_rule(explanation, np.arange(cases + 1), horizontal),
    ]
    return alt.layer(*layers).properties(width=theme.WIDTH - 60, height=340, title=theme.title(title, *subtitles))
