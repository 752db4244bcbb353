"""The chance of seeing a rare event against the number of participants."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import chance, risk, whole
from casesplit.safety.rare import Detection, chance_of_any


def draw(result: Detection) -> theme.Chart:
    people = np.linspace(0, max(1.3 * result.participants, 4 / result.rate), 201)
    horizontal = alt.X("people:Q", title="Participants", axis=alt.Axis(tickCount=6)).scale(nice=False)
    vertical = alt.Y("chance:Q", title="Chance of at least one event", axis=theme.percent_axis(grid=True, tickCount=5))
    curve = alt.Chart(theme.data({"people": people, "chance": [chance_of_any(result.rate, size) for size in people]}))
    label = f"{whole(result.participants)}: {chance(result.probability)}"
    point = alt.Chart(theme.data({"people": [result.participants], "chance": [result.probability], "text": [label]}))
    return alt.layer(
        curve.mark_line(color=theme.BLUE).encode(horizontal, vertical),
        point.mark_point(filled=True, opacity=1, size=80, color=theme.INK).encode(horizontal, vertical),
        point.mark_text(align="left", dx=6, dy=14).encode(horizontal, vertical, text="text:N"),
    ).properties(
        width=theme.WIDTH,
        height=theme.HEIGHT - 60,
        title=theme.title(f"Seeing an event with a risk of {risk(result.rate)}"),
    )
