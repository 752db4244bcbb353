"""What the charts of `explain` share: a colour for each true VE, and the distribution of the split."""

from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Floats, Ints
from casesplit.core.rounding import counted, stated, versus
from casesplit.inference.explanation import Explanation

_MOST_DOTS = 150


def curves(explanation: Explanation, x: Any, y: Floats, keep: Any = True) -> alt.Chart:
    """`y` has a row for each true VE, and `x` a value for each of its columns."""
    names = [stated(ve) for ve in explanation.ve]
    xs, ys, ves, kept = np.broadcast_arrays(x, y, np.array(names)[:, None], keep)
    colour = alt.Color("ve:N", title="True VE").scale(domain=names, range=theme.PALETTE)
    chart = alt.Chart(theme.data({"x": xs[kept], "y": ys[kept], "ve": ves[kept]}))
    return chart.encode(colour.legend(titleOrient="left", symbolOpacity=1))


def observed_label(explanation: Explanation) -> str:
    split = explanation.observed.split if explanation.observed else None
    return f"Observed: {versus(int(split.vaccine), int(split.control))}" if split else ""


def observed_rule(explanation: Explanation, positions: Ints, horizontal: alt.X) -> list[theme.Chart]:
    if explanation.observed is None:
        return []
    at = positions[explanation.observed.split.vaccine]
    mark = alt.Chart(theme.data({"x": [int(at)], "text": [observed_label(explanation)]})).encode(horizontal)
    return [
        mark.mark_rule(color=theme.INK, strokeDash=theme.DASHED),
        mark.mark_text(dy=-7).encode(text="text:N", y=alt.value(0)),
    ]


def distributions(explanation: Explanation, positions: Ints, axis_title: str, title: str) -> theme.Chart:
    """`positions` places each vaccine count on the axis."""
    exact, simulated = explanation.exact, explanation.simulated
    horizontal = alt.X("x:Q", title=axis_title).scale(nice=False, zero=False, padding=8)
    horizontal = horizontal.axis(format=",d", tickCount=min(explanation.cases, 10))
    vertical = alt.Y("y:Q", title="Chance", axis=theme.percent_axis(tickCount=5), stack=None)
    visible = exact > 1e-4 * exact.max(axis=1, keepdims=True)
    line = curves(explanation, positions, exact, visible).encode(horizontal, vertical)
    layers = [line.mark_area(opacity=0.12), line.mark_line(strokeWidth=1.5)]
    subtitle = "Exact binomial chances."
    if simulated is not None:
        dots = curves(explanation, positions, simulated, simulated > 0).encode(horizontal, vertical)
        layers.append(dots.mark_circle(size=22, opacity=1))
        subtitle = f"Lines: exact chances. Dots: {counted(explanation.trials or 0, 'simulated trial')} at each VE."
    elif explanation.cases <= _MOST_DOTS:
        layers.append(line.mark_circle(size=18, opacity=1))
    return alt.layer(*layers, *observed_rule(explanation, positions, horizontal)).properties(
        width=theme.WIDTH, height=theme.HEIGHT, title=theme.title(title, subtitle)
    )


def log_ticks(values: Any) -> dict[str, Any]:
    """Axis options for round ticks over these values: 1, 2, 5, 10, or only the tens over a wide range."""
    logs = np.log10(np.clip(values[values > 0], 1e-12, 1e12))
    powers = 10.0 ** np.arange(np.floor(logs.min(initial=12)), np.ceil(logs.max(initial=-12)) + 1)
    ticks = np.outer(powers, [1, 2, 5] if powers.size <= 5 else [1]).ravel()
    return {"values": ticks.tolist(), "format": ",.6~r", "labelOverlap": False}
