"""The graph between a trial's endpoints: each one's alpha, and where it is recycled to."""

import textwrap
from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.rounding import listing
from casesplit.designs.trial_design import TrialDesign
from casesplit.designs.trial_text import weight_as_percent
from casesplit.monitoring.monitor_tables import decision_in_words
from casesplit.monitoring.trial_monitoring import TrialMonitoring

# In pixels.
_NODE, _BETWEEN_NODES, _LEAST_RADIUS, _BEND, _BESIDE, _ABOVE = 30, 150, 105, 22, 150, 85
_MOST_LABELLED_ARROWS = 30  # more labels would cover each other; the table of endpoints has them all
_LINE_LENGTH = 20
_FILLS = {"success": "#CDEBDD", "harm": "#F6D2BC", "not tested": "white"}


def draw_graph(result: TrialDesign | TrialMonitoring) -> theme.Chart:
    """The endpoints in a circle, each with its alpha and any decision, and an arrow for each transition."""
    plan = result.plan if isinstance(result, TrialDesign) else result.design.plan
    names, count = list(plan.endpoints), len(plan.endpoints)
    if isinstance(result, TrialDesign):
        alphas = [plan.alpha_of(part) for part in plan.graph.initial_weights.tolist()]
        fills = [theme.FAINT if alpha else "white" for alpha in alphas]
        states: list[list[str]] = [[]] * count
        when = "at the start"
    else:
        alphas = [endpoint.alpha for endpoint in result.endpoints.values()]
        fills = [_FILLS.get(decision, theme.FAINT) for decision in result.decisions.values()]
        states = [[f"({decision_in_words(decision, is_final=False)})"] for decision in result.decisions.values()]
        when = "now, or when its null hypothesis was rejected"

    # Places are complex numbers, clockwise from the top; two endpoints stand side by side.
    outward = np.exp(1j * (np.pi / 2 * (2 if count == 2 else 1) - 2 * np.pi * np.arange(count) / count))
    radius = max(_LEAST_RADIUS, _BETWEEN_NODES * count / (2 * np.pi)) if count > 1 else 0
    places = outward * radius
    limits = [places.real.min() - _BESIDE - _NODE, places.real.max() + _BESIDE + _NODE]
    heights = [places.imag.min() - _ABOVE, places.imag.max() + _ABOVE]

    def layer(points: Any, **columns: Any) -> theme.Chart:
        chart = theme.chart({"x": np.real(points), "y": np.imag(points), **columns})
        return chart.encode(
            alt.X("x:Q", axis=None, scale=alt.Scale(domain=limits, nice=False)),
            alt.Y("y:Q", axis=None, scale=alt.Scale(domain=heights, nice=False)),
        )

    layers = _arrows(layer, places, plan.graph.transitions) if plan.graph.transitions.any() else []
    nodes = layer(places, fill=fills, alpha=[f"{alpha:.3g}" for alpha in alphas])
    layers += [
        nodes.mark_point(size=(2 * _NODE) ** 2, stroke=theme.INK, strokeWidth=1, opacity=1).encode(
            alt.Fill("fill:N", scale=None)
        ),
        nodes.mark_text().encode(text="alpha:N"),
    ]
    for name, state, place, direction in zip(names, states, places, outward, strict=True):
        lines = [*textwrap.wrap(name, _LINE_LENGTH, max_lines=3, placeholder="…"), *state]
        align = "center" if abs(direction.real) < 0.3 else "left" if direction.real > 0 else "right"
        middle = place + direction * (_NODE + 8) + 7j * len(lines) * direction.imag
        down = 14j * (np.arange(len(lines)) - (len(lines) - 1) / 2)
        layers.append(layer(middle - down, line=lines).mark_text(align=align).encode(text="line:N"))
    together = plan.sections.co_primary
    title = theme.title(
        "Testing strategy: how alpha is recycled between endpoints",
        f"Each circle shows an endpoint's one-sided alpha {when}.",
        "When a null hypothesis is rejected, its alpha follows the arrows.",
        *([f"{listing(together)} are co-primary: they are rejected only together."] if together else []),
    )
    return alt.layer(*layers).properties(title=title, width=np.ptp(limits), height=np.ptp(heights))


def _arrows(layer: Any, places: np.ndarray, transitions: np.ndarray) -> list[theme.Chart]:
    """An arrow for each transition, as a quadratic Bézier curve. One with a reverse bows to its left, to stay apart."""
    origins, ends = np.nonzero(transitions)
    start, end = places[origins, None], places[ends, None]
    direction = (end - start) / abs(end - start)
    control = (start + end) / 2 + 2j * _BEND * direction * (transitions[ends, origins] > 0)[:, None]
    start, end = (tip + (control - tip) / abs(control - tip) * gap for tip, gap in ((start, _NODE), (end, _NODE + 6)))
    along = np.linspace(0, 1, 21)
    curves = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
    arrow, step = np.indices(curves.shape).reshape(2, -1)
    layers = [
        layer(curves.ravel(), arrow=arrow, step=step)
        .mark_line(color=theme.GREY, strokeWidth=1.2)
        .encode(detail="arrow:N", order="step:Q"),
        layer(end.ravel(), angle=(90 - np.angle(end - control, deg=True).ravel()) % 360)
        .mark_point(shape="triangle", filled=True, color=theme.GREY, size=110, opacity=1)
        .encode(alt.Angle("angle:Q", scale=None)),
    ]
    if origins.size <= _MOST_LABELLED_ARROWS:
        weights = list(map(weight_as_percent, transitions[origins, ends]))
        labels = layer(curves[:, 8], part=weights).encode(text="part:N")  # a little before each arrow's middle
        layers += [labels.mark_text(stroke="white", strokeWidth=6), labels.mark_text()]
    return layers
