"""The charts of `explain`: how a true VE becomes a case split, and a split becomes a posterior."""

from textwrap import shorten
from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Floats, Ints
from casesplit.core.rounding import counted, number, percent, percent_range, stated, versus
from casesplit.core.scales import share_from_ve
from casesplit.inference.explanation import Explanation

_MOST_DOTS = 150


def _curves_by_ve(explanation: Explanation, x: Any, y: Floats, keep: Any = True) -> theme.Chart:
    """A chart coloured by true VE. `y` has a row for each VE, `x` a value for each column, and `keep` picks points."""
    names = [stated(ve) for ve in explanation.ve]
    xs, ys, ves, kept = np.broadcast_arrays(x, y, np.array(names)[:, None], keep)
    colour = alt.Color("ve:N", title="True VE").scale(domain=names, range=theme.PALETTE)
    chart = theme.chart({"x": xs[kept], "y": ys[kept], "ve": ves[kept]})
    return chart.encode(colour.legend(titleOrient="left", symbolOpacity=1))


def _observed_rule(explanation: Explanation, positions: Ints, horizontal: alt.X) -> list[theme.Chart]:
    if explanation.observed is None:
        return []
    split = explanation.observed.split
    label = f"Observed: {versus(int(split.vaccine), int(split.control))}"
    mark = theme.chart({"x": [int(positions[split.vaccine])], "text": [label]}).encode(horizontal)
    return [
        mark.mark_rule(color=theme.INK, strokeDash=theme.DASHED),
        mark.mark_text(dy=-7).encode(text="text:N", y=alt.value(0)),
    ]


def _distributions(explanation: Explanation, positions: Ints, axis_title: str, title: str) -> theme.Chart:
    """The distribution of the split at each true VE. `positions` places each vaccine count on the axis."""
    exact, simulated = explanation.exact, explanation.simulated
    horizontal = alt.X("x:Q", title=axis_title).scale(nice=False, zero=False, padding=8)
    horizontal = horizontal.axis(format=",d", tickCount=min(explanation.cases, 10))
    vertical = alt.Y("y:Q", title="Probability", axis=theme.percent_axis(tickCount=5), stack=None)
    visible = exact > 1e-4 * exact.max(axis=1, keepdims=True)
    line = _curves_by_ve(explanation, positions, exact, visible).encode(horizontal, vertical)
    layers = [line.mark_area(opacity=0.12), line.mark_line(strokeWidth=1.5)]
    subtitle = "Exact binomial probabilities."
    if simulated is not None:
        dots = _curves_by_ve(explanation, positions, simulated, simulated > 0).encode(horizontal, vertical)
        layers.append(dots.mark_circle(size=22, opacity=1))
        subtitle = (
            f"Lines: exact probabilities. Dots: {counted(explanation.trials or 0, 'simulated trial')} at each VE."
        )
    elif explanation.cases <= _MOST_DOTS:
        layers.append(line.mark_circle(size=18, opacity=1))
    plot = alt.layer(*layers, *_observed_rule(explanation, positions, horizontal))
    return theme.framed(plot, title, subtitle)


def _log_ticks(values: Any) -> dict[str, Any]:
    """Axis options for round ticks over these values: 1, 2, 5, 10, or only the tens over a wide range."""
    logs = np.log10(np.clip(values[values > 0], 1e-12, 1e12))
    powers = 10.0 ** np.arange(np.floor(logs.min(initial=12)), np.ceil(logs.max(initial=-12)) + 1)
    ticks = np.outer(powers, [1, 2, 5] if powers.size <= 5 else [1]).ravel()
    return {"values": ticks.tolist(), "format": ",.6~r", "labelOverlap": False}


def _heat_map(explanation: Explanation, chances: Floats, legend: str, title: str, *subtitles: str) -> theme.Chart:
    """A heat map of `chances`, by band of true VE and by split."""
    bands, counts, cases = explanation.bands, explanation.mapped_counts, explanation.cases
    half = (counts[1] - counts[0]) / 2
    row, column = np.nonzero(chances > 1e-4 * np.nanmax(chances, initial=0))
    cells = {
        "x": np.maximum(counts[column] - half, -0.5),
        "x2": np.minimum(counts[column] + half, cases + 0.5),
        "y": bands[row].round(6),
        "y2": bands[row + 1].round(6),
        "chance": chances[row, column].round(6),
    }
    horizontal = alt.X("x:Q", title=f"Cases in the vaccine arm, of {cases:,}")
    horizontal = horizontal.axis(format=",d", tickCount=min(cases, 10), zindex=1)
    horizontal = horizontal.scale(domain=[-0.5, cases + 0.5], nice=False)
    vertical = alt.Y("y:Q", title="True vaccine efficacy", axis=theme.percent_axis(tickCount=6, zindex=1))
    vertical = vertical.scale(domain=[float(bands[0]), 1], nice=False)
    # The few cells at the edge are far likelier than the rest, and would leave the ridge too pale.
    darkest = max(float(np.quantile(np.nan_to_num(chances).max(axis=axis), 0.9)) for axis in (0, 1)) or 1
    scale = alt.Scale(type="sqrt", domain=[0, darkest], range=["white", "#005A8F"], clamp=True, interpolate="rgb")
    key = alt.Legend(title=legend.split("\n"), orient="right", format=".2~%", tickCount=4, type="gradient")
    heat = theme.chart(cells).mark_rect(strokeWidth=0.4)
    layers = [
        heat.encode(
            horizontal,
            vertical,
            alt.Fill("chance:Q", scale=scale, legend=key),
            alt.Stroke("chance:Q", scale=scale, legend=None),
            x2="x2:Q",
            y2="y2:Q",
        ),
        *_observed_rule(explanation, np.arange(cases + 1), horizontal),
    ]
    return theme.framed(alt.layer(*layers), title, *subtitles, width=theme.WIDTH - 60, height=340)


def draw_splits(explanation: Explanation) -> theme.Chart:
    """The distribution of the split at each true VE."""
    return _distributions(explanation, np.arange(explanation.cases + 1), "Cases in the vaccine arm", explanation.title)


def draw_difference(explanation: Explanation) -> theme.Chart:
    """The distribution of the difference between the arms at each true VE."""
    cases = explanation.cases
    title = f"The difference between the arms after {counted(cases, 'case')}"
    return _distributions(explanation, cases - 2 * np.arange(cases + 1), "Control cases minus vaccine cases", title)


def draw_likelihood(explanation: Explanation) -> theme.Chart:
    """The probability of every split at every VE."""
    trials = explanation.trials
    source = f" From {counted(trials, 'simulated trial')} in each row." if trials else ""
    return _heat_map(
        explanation,
        explanation.likelihood_map(),
        "Probability of\nthe split",
        "From the true VE to the split",
        f"Read across: each row is the distribution of the split at that VE.{source}",
    )


def draw_bayes(explanation: Explanation) -> theme.Chart:
    """The map of splits and VEs turned into posteriors by Bayes' rule."""
    trials, observed, bands = explanation.trials, explanation.observed, explanation.bands
    lines = [
        f"Read down: each column is the posterior after that split. VEs below {percent(bands[0], 0)} are not drawn.",
        shorten(f"Prior: {explanation.prior}.", 60)
        + (f" From {counted(trials, 'trial')} simulated from it." if trials else ""),
    ]
    if observed:
        credible = observed.credible
        lines.append(
            f"Orange: the {credible.name}, {percent_range(credible.lower, credible.upper)}, "
            f"around a posterior median of {percent(credible.median)}."
        )
    legend = f"Probability of each\n{100 * (bands[1] - bands[0]):.2g}-point band"
    chart = _heat_map(explanation, explanation.posterior_map(), legend, "From the split back to the VE", *lines)
    if observed:
        limits = {
            "x": [int(observed.split.vaccine)],
            "y": [max(observed.credible.lower, bands[0])],
            "y2": [max(observed.credible.upper, bands[0])],
        }
        interval = theme.chart(limits).mark_rule(color=theme.ORANGE, strokeWidth=3.5)
        chart = chart.copy()
        chart.layer = [*chart.layer, interval.encode(x="x:Q", y="y:Q", y2="y2:Q")]
    return chart


def draw_scales(explanation: Explanation) -> theme.Chart:
    """VE against the vaccine share of cases."""
    ratio = explanation.ratio
    lowest = min(-1.0, float(np.floor(explanation.ve.min())))
    ve = 1 - (1 - lowest) * np.linspace(0, 1, 200) ** 2
    shares = share_from_ve(explanation.ve, ratio)
    horizontal = alt.X("x:Q", title="Vaccine share of cases", axis=theme.percent_axis(tickCount=10))
    horizontal = horizontal.scale(domain=[0, 1])
    vertical = alt.Y("y:Q", title="Vaccine efficacy", axis=theme.percent_axis(tickCount=5, grid=True))
    vertical = vertical.scale(domain=[lowest, 1], nice=False)
    names = [f"VE {stated(value)}: share {percent(share)}" for value, share in zip(explanation.ve, shares, strict=True)]
    curve = theme.chart({"x": share_from_ve(ve, ratio), "y": ve}).encode(horizontal, vertical)
    points = theme.chart({"x": shares, "y": explanation.ve, "text": names}).encode(horizontal, vertical)
    plot = alt.layer(
        curve.mark_line(color=theme.BLUE),
        points.mark_circle(color=theme.INK, size=50, opacity=1),
        points.mark_text(align="left", dx=10, dy=-5).encode(text="text:N"),
    )
    return theme.framed(
        plot,
        "Each vaccine share of cases corresponds to one VE",
        f"At an exposure ratio of {number(ratio)}. As the share nears 100%, VE falls without limit.",
    )


def draw_width(explanation: Explanation) -> theme.Chart:
    """The width of the credible interval against the number of cases."""
    sizes, widths = explanation.widths()
    horizontal = alt.X("x:Q", title="Cases (log scale)").scale(type="log", nice=False).axis(**_log_ticks(sizes))
    vertical = alt.Y("y:Q", title="Width in percentage points (log scale)").scale(type="log", nice=False, padding=10)
    vertical = vertical.axis(**_log_ticks(100 * widths), grid=True)
    plot = alt.layer(
        _curves_by_ve(explanation, sizes, 100 * widths, widths > 0).mark_line().encode(horizontal, vertical),
        _curves_by_ve(explanation, sizes, 100 * widths, (sizes == explanation.cases) & (widths > 0))
        .mark_circle(size=55, opacity=1)
        .encode(horizontal, vertical),
    )
    return theme.framed(
        plot,
        "Four times the cases, about half the width",
        f"The {stated(explanation.level)} credible interval for VE at the expected split. "
        f"Dots: {counted(explanation.cases, 'case')}.",
    )


def draw_convergence(explanation: Explanation) -> theme.Chart:
    """Simulated trials closing in on the exact distribution."""
    sizes, gaps = explanation.convergence
    plot = (
        _curves_by_ve(explanation, sizes, gaps, gaps > 0)
        .mark_line(strokeWidth=1.5, point={"size": 14})
        .encode(
            alt.X("x:Q", title="Simulated trials (log scale)").scale(type="log", nice=False).axis(**_log_ticks(sizes)),
            alt.Y("y:Q", title="Largest error in a split's probability (log scale)")
            .scale(type="log", nice=False, padding=10)
            .axis(**_log_ticks(gaps), grid=True),
        )
    )
    return theme.framed(
        plot,
        "Simulation converges on the exact answer",
        f"A hundred times the trials leave about a tenth of the error. Seed {explanation.seed}.",
    )
