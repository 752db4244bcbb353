"""Charts of adverse events: each arm's risk beside its ratio or difference, and the chance of seeing a rare one."""

import textwrap

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.rounding import chance, risk, stated, whole
from casesplit.safety.adverse_events.comparison import AdverseEvents
from casesplit.safety.rare import Detection, chance_of_any

MOST_EVENTS = 30  # as many as stay legible on one page
_KINDS = ["Flagged", "Not flagged"]
_LABEL_LETTERS = 38
_AXIS_ENDS = (1 / 20, 100)


def _events_to_draw(result: AdverseEvents) -> Ints:
    """The events to draw: of those shown, the ones with the smallest p-values."""
    order = np.argsort(result.statistics["p_value"], kind="stable")
    return order[result.shown[order]][:MOST_EVENTS]


def _risk_panel(result: AdverseEvents, order: Ints, vertical: alt.Y) -> theme.Chart:
    """The names of the events in `order`, with a point for each arm's risk."""
    rows, arms = np.arange(order.size), list(result.names)
    labels = [textwrap.wrap(result.labels[index], _LABEL_LETTERS, max_lines=2) or [""] for index in order]
    lines = [
        (row + (number - (len(label) - 1) / 2) * 0.46, line)  # a label's lines are centred on its row
        for row, label in enumerate(labels)
        for number, line in enumerate(label)
    ]
    names = theme.chart({"row": [row for row, _ in lines], "text": [line for _, line in lines]})
    both = {
        "row": np.tile(rows, 2),
        "risk": np.append(result.statistics["vaccine_risk"][order], result.statistics["control_risk"][order]),
        "arm": np.repeat(arms, order.size),
    }
    axis = theme.percent_axis(tickCount=4, labelOverlap="greedy")
    return alt.layer(
        theme.chart({"row": rows}).mark_rule(color=theme.FAINT).encode(vertical),
        names.mark_text(align="right", dx=-12).encode(vertical, text="text:N", x=alt.value(0)),
        theme.chart(both)
        .mark_point(filled=True, opacity=0.85, size=60)
        .encode(
            alt.X("risk:Q", title="Risk (square-root scale)", axis=axis).scale(type="sqrt"),
            vertical,
            alt.Color("arm:N", title=None).scale(domain=arms, range=[theme.BLUE, theme.ORANGE]),
            alt.Shape("arm:N", title=None).scale(domain=arms, range=["circle", "triangle-up"]),
        ),
    )


def _event_panels(
    result: AdverseEvents,
    order: Ints,
    figure: str,
    horizontal: alt.X,
    *,
    title: str,
    no_effect: float,
    ends: tuple[float, float] = (-1, 1),
) -> theme.Chart:
    """The risks beside the `figure`, "ratio" or "difference", with its interval. A limit beyond `ends` is an arrow."""
    left, right = ends
    rows = np.arange(order.size)
    vertical = alt.Y("row:Q", axis=None).scale(domain=[order.size - 0.4, -0.6], nice=False)
    lower, estimate, upper = (result.statistics[figure + end][order] for end in ("_lower", "", "_upper"))
    kinds = np.where(result.flagged[order], *_KINDS)
    colour = alt.Color("kind:N", title=None).scale(domain=_KINDS, range=[theme.VERMILION, theme.GREY])
    shape = alt.Shape("kind:N", title=None).scale(domain=_KINDS, range=["diamond", "square"])

    def points(x: Floats, kept: Bools, **style: str) -> theme.Chart:
        shown = theme.chart({"row": rows[kept], "x": np.clip(x[kept], *ends), "kind": kinds[kept]})
        marks = shown.mark_point(filled=True, opacity=1, size=70, **style)
        return marks.encode(horizontal, vertical, colour)

    spans = {"row": rows, "x": np.clip(lower, *ends), "to": np.clip(upper, *ends), "kind": kinds}
    comparison = alt.layer(
        theme.reference_lines({"x": [no_effect]}).encode(horizontal),
        points(estimate, (estimate >= left) & (estimate <= right)).encode(shape),
        theme.chart(spans).mark_rule(strokeWidth=1.5).encode(horizontal, vertical, colour, x2="to:Q"),
        points(lower, lower < left, shape="triangle-left"),
        points(upper, upper > right, shape="triangle-right"),
    )
    subtitle = f"Flagged at a false discovery rate of {stated(result.fdr)}."
    if order.size < result.shown.sum():
        subtitle = f"The {order.size} of {result.shown.sum():,} events with the smallest p-values. {subtitle}"
    if result.min_risk:
        subtitle = f"Events with a risk of {stated(result.min_risk)} or more. {subtitle}"
    if (lower < left).any() or (upper > right).any():
        subtitle += " An arrow marks a limit beyond the axis."
    sized = (
        panel.properties(width=220, height=24 * order.size)
        for panel in (_risk_panel(result, order, vertical), comparison)
    )
    return (
        alt.hconcat(*sized, spacing=30)
        .resolve_scale(color="independent", shape="independent")
        .properties(title=theme.title(title, subtitle))
    )


def draw_adverse_events(result: AdverseEvents) -> theme.Chart:
    """Each adverse event's risk in both arms, beside its risk ratio."""
    ticks = alt.Axis(values=[0.1, 1, 10, 100], format="~g")
    horizontal = alt.X("x:Q", title=f"Risk ratio and {stated(result.level)} confidence interval", axis=ticks)
    horizontal = horizontal.scale(type="log", domain=_AXIS_ENDS, nice=False)
    order = _events_to_draw(result)
    title = "Adverse events: risk ratios"
    return _event_panels(result, order, "ratio", horizontal, title=title, no_effect=1, ends=_AXIS_ENDS)


def draw_risk_difference(result: AdverseEvents) -> theme.Chart:
    """Each adverse event's risk in both arms, beside the difference, the largest first."""
    order = _events_to_draw(result)
    order = order[np.argsort(-result.statistics["difference"][order], kind="stable")]
    title = f"Risk difference and {stated(result.level)} confidence interval"
    horizontal = alt.X("x:Q", title=title, axis=theme.percent_axis(tickCount=5, labelOverlap="greedy"))
    title = f"Adverse events: risk differences, {' minus '.join(result.names)}"
    return _event_panels(result, order, "difference", horizontal, title=title, no_effect=0)


def draw_detection(result: Detection) -> theme.Chart:
    """The chance of seeing a rare event against the number of participants."""
    people = np.linspace(0, max(1.3 * result.participants, 4 / result.rate), 201)
    horizontal = alt.X("people:Q", title="Vaccinated participants", axis=alt.Axis(tickCount=6)).scale(nice=False)
    axis = theme.percent_axis(grid=True, tickCount=5)
    vertical = alt.Y("chance:Q", title="Probability of at least one event", axis=axis)
    curve = theme.chart({"people": people, "chance": [chance_of_any(result.rate, size) for size in people]})
    label = f"{whole(result.participants)}: {chance(result.probability)}"
    point = theme.chart({"people": [result.participants], "chance": [result.probability], "text": [label]})
    plot = alt.layer(
        curve.mark_line(color=theme.BLUE).encode(horizontal, vertical),
        point.mark_point(filled=True, opacity=1, size=80, color=theme.INK).encode(horizontal, vertical),
        point.mark_text(align="left", dx=6, dy=14).encode(horizontal, vertical, text="text:N"),
    )
    return theme.framed(plot, f"Observing an event with a risk of {risk(result.rate)}", height=theme.HEIGHT - 60)
