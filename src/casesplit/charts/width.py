"""The width of the credible interval against the number of cases."""

import altair as alt

from casesplit.charts import theme
from casesplit.charts.by_ve import curves, log_ticks
from casesplit.core.rounding import counted, stated
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    sizes, widths = explanation.widths()
    horizontal = alt.X("x:Q", title="Cases (log scale)").scale(type="log", nice=False).axis(**log_ticks(sizes))
    vertical = alt.Y("y:Q", title="Width in percentage points (log scale)").scale(type="log", nice=False, padding=10)
    vertical = vertical.axis(**log_ticks(100 * widths), grid=True)
    return alt.layer(
        curves(explanation, sizes, 100 * widths, widths > 0).mark_line().encode(horizontal, vertical),
        curves(explanation, sizes, 100 * widths, (sizes == explanation.cases) & (widths > 0))
        .mark_circle(size=55, opacity=1)
        .encode(horizontal, vertical),
    ).properties(
        width=theme.WIDTH,
        height=theme.HEIGHT,
        title=theme.title(
            "Four times the cases, about half the width",
            f"The {stated(explanation.level)} credible interval for VE at the expected split. "
            f"Dots: {counted(explanation.cases, 'case')}.",
        ),
    )
