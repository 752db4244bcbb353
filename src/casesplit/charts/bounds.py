"""A design's bounds, as the vaccine arm's cases against all cases."""

from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import stated
from casesplit.planning.design import Design
from casesplit.sequential.bounds import Bounds

SUCCESS, FUTILITY = "Success at or below", "Futility at or above"
STYLES = {SUCCESS: (theme.BLUE, "triangle-down"), FUTILITY: (theme.VERMILION, "triangle-up")}
MARKED_LOOKS = 20
HORIZONTAL = alt.X("cases:Q", title="Cases in both arms", axis=alt.Axis(tickCount=8, tickMinStep=1, format=",d"))
VERTICAL = alt.Y("vaccine:Q", title="Cases in the vaccine arm", axis=alt.Axis(tickCount=6, tickMinStep=1, format=",d"))


def draw(design: Design) -> theme.Chart:
    plan, total = design.plan, design.total
    guides = [
        (plan.null_share, f"Expected at the null, {stated(plan.null_ve)}"),
        (plan.target_share, f"Expected at the target, {stated(plan.target_ve)}"),
    ]
    layers = []
    for index, (share, name) in enumerate(guides):
        line = alt.Chart(theme.data({"cases": [0, total], "vaccine": [0, share * total]}))
        end = alt.Chart(theme.data({"cases": [total], "vaccine": [share * total], "text": [name]}))
        layers += [
            line.mark_line(color=theme.GREY, strokeWidth=1, strokeDash=[2, 3]).encode(HORIZONTAL, VERTICAL),
            end.mark_text(align="left", dx=10, dy=(-6, 6)[index], color=theme.GREY).encode(
                HORIZONTAL, VERTICAL, text="text:N"
            ),
        ]
    title = theme.title(
        "Stopping bounds", f"Alpha {design.alpha:.3g}; power {design.power:.1%} at a VE of {stated(plan.target_ve)}"
    )
    return alt.layer(*layers, *bound_layers(design.bounds, STYLES)).properties(
        width=theme.WIDTH - 100, height=theme.HEIGHT, title=title
    )


def series_layers(
    columns: dict[str, Any], name: str, styles: dict[str, tuple[str, str]], label_offset: int
) -> list[theme.Chart]:
    """A line through whole counts; where they are few, each is marked and labelled."""
    size = len(columns["cases"])
    base = alt.Chart(theme.data({**columns, "series": [name] * size}))
    legend = alt.Legend(title=None, columns=4, symbolOpacity=1)
    colour = alt.Color("series:N", legend=legend).scale(
        domain=list(styles), range=[style[0] for style in styles.values()]
    )
    shape = alt.Shape("series:N", legend=legend).scale(
        domain=list(styles), range=[style[1] for style in styles.values()]
    )
    few = size <= MARKED_LOOKS
    line = base.mark_line(
        color=styles[name][0], strokeWidth=1.2 if few else 1.6, interpolate="linear" if few else "step-after"
    )
    marks = (
        base.mark_point(filled=True, opacity=1, size=80) if few else base.mark_point(filled=True, opacity=0, size=80)
    )
    layers = [line.encode(HORIZONTAL, VERTICAL), marks.encode(HORIZONTAL, VERTICAL, colour, shape)]
    if few and label_offset:
        layers.append(
            base.mark_text(dy=label_offset, color=styles[name][0]).encode(HORIZONTAL, VERTICAL, text="vaccine:Q")
        )
    return layers


def bound_layers(bounds: Bounds, styles: dict[str, tuple[str, str]]) -> list[theme.Chart]:
    layers = []
    for name, counts, offset in ((SUCCESS, bounds.success, 14), (FUTILITY, bounds.futility, -14)):
        kept = np.flatnonzero((counts >= 0) & (counts <= bounds.cases))
        layers += series_layers({"cases": bounds.cases[kept], "vaccine": counts[kept]}, name, styles, offset)
    return layers
