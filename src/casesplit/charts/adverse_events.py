"""Each adverse event's risk in both arms, beside its risk ratio."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Bools, Floats
from casesplit.core.rounding import stated
from casesplit.safety.adverse_events import AdverseEvents

MOST_EVENTS = 40
_AXIS_ENDS = (1 / 20, 100)
_KINDS = ["Flagged", "Not flagged"]


def draw(result: AdverseEvents) -> theme.Chart:
    order = np.argsort(result.figures["p_value"], kind="stable")[:MOST_EVENTS]
    figures, rows = {key: values[order] for key, values in result.figures.items()}, np.arange(order.size)
    vertical = alt.Y("row:Q", axis=None).scale(domain=[order.size - 0.4, -0.6], nice=False)
    names = alt.Chart(theme.data({"row": rows, "text": [result.labels[index] for index in order]}))
    both = {
        "row": np.tile(rows, 2),
        "risk": np.append(figures["vaccine_risk"], figures["control_risk"]),
        "arm": np.repeat(["Vaccine", "Control"], order.size),
    }
    risks = alt.layer(
        names.mark_rule(color=theme.FAINT).encode(vertical),
        names.mark_text(align="right", dx=-12, limit=240).encode(vertical, text="text:N", x=alt.value(0)),
        alt.Chart(theme.data(both))
        .mark_point(filled=True, opacity=0.85, size=60)
        .encode(
            alt.X(
                "risk:Q", title="Risk (square-root scale)", axis=theme.percent_axis(tickCount=4, labelOverlap="greedy")
            ).scale(type="sqrt"),
            vertical,
            alt.Color("arm:N", title=None).scale(domain=["Vaccine", "Control"], range=[theme.BLUE, theme.ORANGE]),
            alt.Shape("arm:N", title=None).scale(domain=["Vaccine", "Control"], range=["circle", "triangle-up"]),
        ),
    )
    ticks = alt.Axis(values=[0.1, 1, 10, 100], format="~g")
    horizontal = alt.X("x:Q", title=f"Risk ratio and {stated(result.level)} confidence interval", axis=ticks).scale(
        type="log", domain=_AXIS_ENDS, nice=False
    )
    lower, ratio, upper = (figures[key] for key in ("ratio_lower", "ratio", "ratio_upper"))
    kinds = np.where(result.flagged[order], *_KINDS)
    colour = alt.Color("kind:N", title=None).scale(domain=_KINDS, range=[theme.VERMILION, theme.GREY])

    def points(x: Floats, kept: Bools, shape: str) -> theme.Chart:
        shown = theme.data({"row": rows[kept], "x": np.clip(x[kept], *_AXIS_ENDS), "kind": kinds[kept]})
        return (
            alt.Chart(shown)
            .mark_point(filled=True, opacity=1, size=60, shape=shape)
            .encode(horizontal, vertical, colour)
        )

    spans = {"row": rows, "x": np.clip(lower, *_AXIS_ENDS), "to": np.clip(upper, *_AXIS_ENDS), "kind": kinds}
    ratios = alt.layer(
        alt.Chart(theme.data({"x": [1]})).mark_rule(color=theme.GREY, strokeDash=[2, 3]).encode(horizontal),
        points(ratio, (ratio >= _AXIS_ENDS[0]) & (ratio <= _AXIS_ENDS[1]), "square"),
        alt.Chart(theme.data(spans)).mark_rule(strokeWidth=1.5).encode(horizontal, vertical, colour, x2="to:Q"),
        points(lower, lower < _AXIS_ENDS[0], "triangle-left"),
        points(upper, upper > _AXIS_ENDS[1], "triangle-right"),
    )
    which = (
        f"The {order.size} of {len(result.labels):,} with the smallest p-values"
        if order.size < len(result.labels)
        else "By p-value"
    )
    title = theme.title(
        "Adverse events",
        f"{which}; flagged at a false discovery rate of {stated(result.fdr)}. An arrow marks a limit beyond the axis.",
    )
    panels = (panel.properties(width=240, height=21 * order.size) for panel in (risks, ratios))
    return (
        alt.hconcat(*panels, spacing=30).resolve_scale(color="independent", shape="independent").properties(title=title)
    )
