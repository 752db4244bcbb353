"""The bound of a design for safety surveillance, against the cases that the null and the target would bring."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import chance
from casesplit.safety.signals.design import SurveillanceDesign

_MARKED_LOOKS, _MOST_POINTS = 30, 2000


def draw(design: SurveillanceDesign) -> theme.Chart:
    rule, rows = design.rule, design.rows().data
    baseline, sizes, split = rule.baseline, rule.bound.sizes, "cases" in rows
    known = np.flatnonzero([bound is not None for bound in rows["bound"]])
    known = known[np.unique(np.linspace(0, known.size - 1, _MOST_POINTS).round().astype(int))]
    end, top = float(sizes[-1]), float(rule.bound.counts[known].max()) * 1.1
    horizontal = alt.X(
        "size:Q", title="Cases in both windows" if split else "Expected cases", axis=alt.Axis(tickCount=8)
    )
    horizontal = horizontal.scale(domain=[0, end], nice=False)
    vertical = alt.Y("count:Q", title="Cases in the risk window" if split else "Observed cases").scale(domain=[0, top])
    names = [
        "Signal at or above",
        *(f"Mean at a risk ratio of {ratio:g}" for ratio in (rule.risk_ratio, baseline.null)),
    ]
    legend = alt.Legend(title=None, symbolType="stroke")
    styles = (
        alt.Color("series:N", legend=legend).scale(domain=names, range=[theme.VERMILION, theme.BLUE, theme.GREY]),
        alt.StrokeDash("series:N", legend=legend).scale(domain=names, range=[[1, 0], theme.DASHED, [2, 3]]),
    )

    def line(x: list[float], y: list[float], name: str, **mark: object) -> theme.Chart:
        points = theme.data({"size": x, "count": y, "series": [name] * len(x)})
        return alt.Chart(points).mark_line(clip=True, **mark).encode(horizontal, vertical, *styles)  # type: ignore[arg-type]

    x, y = sizes[known].tolist(), rule.bound.counts[known].tolist()
    if rule.bound.continuous:
        layers = [line([rule.testing.start, *x], [y[0], *y], names[0], interpolate="step-before")]
    else:
        few = known.size <= _MARKED_LOOKS
        marks = alt.OverlayMarkDef(color=theme.VERMILION, size=40) if few else False
        layers = [line(x, y, names[0], interpolate="linear" if few else "step-after", point=marks)]
    for ratio, name in zip((rule.risk_ratio, baseline.null), names[1:], strict=True):
        layers.append(line([0, end], [0, baseline.mean_cases(end, ratio)], name, strokeWidth=1.2))
    subtitle = f"Alpha {design.alpha:.3g}; power {chance(design.power)} at a risk ratio of {rule.risk_ratio:g}"
    title = theme.title("The bound for a signal", subtitle)
    return alt.layer(*layers).properties(width=theme.WIDTH, height=theme.HEIGHT, title=title)
