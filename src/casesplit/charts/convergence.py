"""Simulated trials closing in on the exact distribution."""

import altair as alt

from casesplit.charts import theme
from casesplit.charts.by_ve import curves, log_ticks
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    sizes, gaps = explanation.convergence
    return (
        curves(explanation, sizes, gaps, gaps > 0)
        .mark_line(strokeWidth=1.5, point={"size": 14})
        .encode(
            alt.X("x:Q", title="Simulated trials (log scale)").scale(type="log", nice=False).axis(**log_ticks(sizes)),
            alt.Y("y:Q", title="Largest gap in any split's chance (log scale)")
            .scale(type="log", nice=False, padding=10)
            .axis(**log_ticks(gaps), grid=True),
        )
        .properties(
            width=theme.WIDTH,
            height=theme.HEIGHT,
            title=theme.title(
                "Simulation converges on the exact answer",
                f"A hundred times the trials leave about a tenth of the gap. Seed {explanation.seed}.",
            ),
        )
    )
