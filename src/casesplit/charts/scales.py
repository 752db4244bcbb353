"""VE against the vaccine share of cases."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import number, percent, stated
from casesplit.core.scales import share_from_ve
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    lowest, ratio = min(-1.0, float(np.floor(explanation.ve.min()))), explanation.ratio
    ve = 1 - (1 - lowest) * np.linspace(0, 1, 200) ** 2
    shares = share_from_ve(explanation.ve, ratio)
    horizontal = alt.X("x:Q", title="Vaccine share of cases", axis=theme.percent_axis(tickCount=10)).scale(
        domain=[0, 1]
    )
    vertical = alt.Y("y:Q", title="Vaccine efficacy", axis=theme.percent_axis(tickCount=5, grid=True))
    vertical = vertical.scale(domain=[lowest, 1], nice=False)
    names = [f"VE {stated(value)}: share {percent(share)}" for value, share in zip(explanation.ve, shares, strict=True)]
    curve = alt.Chart(theme.data({"x": share_from_ve(ve, ratio), "y": ve})).encode(horizontal, vertical)
    points = alt.Chart(theme.data({"x": shares, "y": explanation.ve, "text": names})).encode(horizontal, vertical)
    return alt.layer(
        curve.mark_line(color=theme.BLUE),
        points.mark_circle(color=theme.INK, size=50, opacity=1),
        points.mark_text(align="left", dx=10, dy=-5).encode(text="text:N"),
    ).properties(
        width=theme.WIDTH,
        height=theme.HEIGHT,
        title=theme.title(
            "Each share stands for one VE",
            f"At an exposure ratio of {number(ratio)}. As the share nears 100%, VE falls without limit.",
        ),
    )
