"""Charts of an analysis: the prior and posterior, the observed VE with its interval, and posteriors side by side."""

from collections.abc import Callable
from textwrap import shorten

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Floats
from casesplit.core.rounding import counted, percent, percent_range, stated, versus
from casesplit.core.scales import control_share_from_ve, log_ratio_from_ve, share_from_ve, ve_from_share
from casesplit.core.table import shortened
from casesplit.inference.analysis import Analysis
from casesplit.inference.analysis_text import assumptions
from casesplit.inference.table import Comparison

LOWEST_VE_DRAWN = -3.0
_HEIGHT, _BAR = 110, 62
_STRIP_HEIGHT, _PLOT_WIDTH = 64, 480


def draw_posterior(analysis: Analysis) -> theme.Chart:
    """Prior and posterior on the VE scale, with the credible interval and the null marked."""
    null = analysis.settings.null
    left = min(0, null - 0.1, max(float(analysis.posterior.quantile(0.005)), LOWEST_VE_DRAWN))
    if analysis.credible.median < LOWEST_VE_DRAWN / 3:
        left = min(left, max(2 * analysis.credible.median - 1, -1e6))
    ve = np.linspace(np.floor(left * 10) / 10, 1, 501)
    effect = analysis.settings.effect
    axis = alt.X("x:Q", title=effect.title, axis=theme.effect_axis(effect))
    return _density_chart(analysis, ve, axis, lambda ve: ve, lambda ve: 1 / (1 - ve), reverse=effect.reversed)


def _density_chart(
    analysis: Analysis,
    grid: Floats,
    axis: alt.X,
    position: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
    *,
    reverse: bool = False,
) -> theme.Chart:
    """The prior's and posterior's densities over the VEs of `grid`, which `position` places on the axis.

    `jacobian` is the slope of log(1 - VE) on that axis, by which a density of the log ratio is converted.
    """
    settings, credible, split = analysis.settings, analysis.credible, analysis.split
    ends = np.sort(position(grid[[0, -1]]))
    # Extra points where the posterior lies, so that a narrow one is still drawn smoothly.
    low, high = np.clip([analysis.posterior.quantile(p) for p in (1e-5, 1 - 1e-5)], grid.min(), 1)
    ve = np.unique(np.concatenate([grid, np.linspace(low, high, 200), [credible.lower, credible.upper]]))
    ve = ve[(ve >= grid.min()) & (ve < 1)]
    logs, x = log_ratio_from_ve(ve), position(ve)
    posterior = np.exp(analysis.posterior.log_density(logs)) * jacobian(ve)
    prior = np.exp(settings.prior.log_density(logs, float(split.ratio))) * jacobian(ve)
    inside = (ve >= credible.lower) & (ve <= credible.upper)
    peak = float(np.max(posterior[inside] if inside.any() else posterior))
    # Make room for a prior that peaks a little higher, but not for one that soars at an end of the axis.
    soars = np.argmax(prior) in (0, prior.size - 1) or prior.max() > 3 * peak
    top = 1.12 * (peak if soars else max(peak, float(prior.max())))
    names = ["Posterior", shorten(f"Prior: {settings.prior}", 70)]
    horizontal = axis.scale(domain=ends.round(3).tolist(), nice=False, reverse=reverse)
    effect = settings.effect
    vertical = alt.Y("density:Q", title="Probability density", axis=alt.Axis(tickCount=5))
    vertical = vertical.scale(domain=[0, top], nice=False)
    band = theme.chart({"x": x[inside], "density": posterior[inside]})
    densities = np.minimum(np.append(posterior, prior), 2 * top)
    curves = theme.chart({"x": np.tile(x, 2), "density": densities, "curve": np.repeat(names, x.size)})
    label = f"Null: {effect.symbol} {effect.stated(settings.null)}"
    null = theme.chart({"x": position(np.array([settings.null])), "text": [label]})
    legend = alt.Legend(title=None, symbolType="stroke")
    plot = alt.layer(
        band.mark_area(color=theme.BLUE, opacity=0.2, clip=True).encode(horizontal, vertical.stack(None)),
        curves.mark_line(clip=True).encode(
            horizontal,
            vertical,
            *theme.line_styles("curve", names, legend, [theme.BLUE, theme.VERMILION], [theme.SOLID, theme.DASHED]),
        ),
        null.mark_rule(color=theme.GREY, strokeDash=theme.DOTTED).encode(horizontal),
        null.mark_text(dy=-7, color=theme.GREY).encode(horizontal, text="text:N", y=alt.value(0)),
    )
    return theme.framed(
        plot,
        f"Prior and posterior after {versus(int(split.vaccine), int(split.control))} cases",
        f"Posterior median: {effect.noun} {effect.value(credible.median)}. Shaded: its {credible.name}, "
        f"{effect.range(credible.lower, credible.upper)}",
        assumptions(analysis).strip(),
    )


def draw_share(analysis: Analysis) -> theme.Chart:
    """Prior and posterior on the scale of the vaccine share of cases."""
    ratio = analysis.split.ratio

    def jacobian(ve: Floats) -> Floats:
        return 1 / (share_from_ve(ve, ratio) * control_share_from_ve(ve, ratio))

    grid = ve_from_share(np.linspace(0, 0.9999, 501), ratio)
    axis = alt.X("x:Q", title="Vaccine share of cases", axis=theme.percent_axis())
    return _density_chart(analysis, grid, axis, lambda ve: share_from_ve(ve, ratio), jacobian)


def draw_observed(analysis: Analysis) -> theme.Chart:
    """The observed VE and its confidence interval, for a reader with no statistics."""
    interval, split = analysis.confidence, analysis.split
    null = analysis.settings.null
    left = float(np.floor(10 * max(min(interval.lower, null, 0) - 0.05, LOWEST_VE_DRAWN)) / 10)
    lower, ve, upper = np.clip([interval.lower, analysis.ve, interval.upper], left, 1)
    axis = alt.X(
        "x:Q", title="Efficacy: the share of cases that the vaccine prevents", axis=theme.percent_axis(tickCount=6)
    )
    axis = axis.scale(domain=[left, 1], nice=False)
    marks = {0.0: "No effect"}
    if abs(null) > 0.2 * (1 - left):  # or else the two labels would collide
        marks[null] = f"To be ruled out: {stated(null)}"
    landmarks = theme.chart({"x": list(marks), "text": list(marks.values())}).encode(axis)
    layers = [
        landmarks.mark_rule(color=theme.GREY, strokeDash=theme.DASHED).encode(y=alt.value(16), y2=alt.value(_HEIGHT)),
        landmarks.mark_text(color=theme.GREY).encode(text="text:N", y=alt.value(6)),
    ]
    if analysis.has_cases:
        bar = theme.chart({"x": [lower], "to": [upper]}).encode(axis, x2="to:Q", y=alt.value(_BAR))
        layers.append(bar.mark_rule(color=theme.SKY, strokeWidth=16))
    if analysis.ve >= left:
        point = theme.chart({"x": [ve], "text": [percent(analysis.ve)]}).encode(axis, y=alt.value(_BAR))
        layers += [
            point.mark_point(filled=True, color=theme.INK, size=110, opacity=1),
            point.mark_text(dy=-22, fontSize=16, fontWeight="bold").encode(text="text:N"),
        ]
    cases = (
        f"{counted(int(split.vaccine), 'case')} in the vaccine group and {int(split.control):,} in the control group."
    )
    limits = percent_range(interval.lower, interval.upper)
    spread = f"The bar shows the values that fit the data: {limits}, the {interval.name}."
    title = (
        f"Observed vaccine efficacy: {percent(analysis.ve)}" if np.isfinite(analysis.ve) else "No estimate of efficacy"
    )
    lines = [cases, spread if analysis.has_cases else "", assumptions(analysis).strip()]
    return theme.framed(alt.layer(*layers), title, *lines, height=_HEIGHT)


def draw_comparison(comparison: Comparison) -> theme.Chart:
    """Several posteriors on one VE axis, each in its own strip."""
    settings, credible, size = comparison.analysis.settings, comparison.analysis.credible, len(comparison)
    lowest = max(float(comparison.analysis.posterior.quantile(0.002).min()), LOWEST_VE_DRAWN)
    left = np.floor(min(0, settings.null - 0.1, lowest) * 10) / 10
    horizontal = alt.X("x:Q", title="Vaccine efficacy", axis=theme.percent_axis(tickCount=8))
    horizontal = horizontal.scale(domain=[left, 1], nice=False)
    vertical = alt.Y("y:Q", axis=None, stack=None).scale(domain=[-0.08, size], nice=False)
    layers = []
    for index in range(size):
        posterior = comparison[index].posterior
        floor = size - 1 - index  # of its strip
        lower, upper = credible.lower[index], credible.upper[index]
        body = np.linspace(max(float(posterior.quantile(1e-4)), left), float(posterior.quantile(1 - 1e-4)), 120)
        ve = np.unique(np.concatenate([np.linspace(left, 1, 200), body, [lower, upper]]))
        ve = ve[(ve >= left) & (ve < 1)]
        density = np.exp(posterior.log_density(log_ratio_from_ve(ve))) / (1 - ve)
        inside = (ve >= lower) & (ve <= upper)
        y = floor + 0.85 * np.minimum(density / (density[inside].max() if inside.any() else 1), 1.1)
        band = theme.chart({"x": ve[inside], "y": y[inside]})
        layers += [
            band.mark_area(color=theme.BLUE, opacity=0.2).encode(horizontal, vertical, y2=alt.datum(floor)),
            theme.chart({"x": ve, "y": y}).mark_line(color=theme.BLUE, strokeWidth=1.5).encode(horizontal, vertical),
        ]
    words = {
        "y": size - 0.75 - np.arange(size),
        "label": [shortened(label, 40) for label in comparison.table.labels],
        "figures": [
            f"{percent(median)} ({percent_range(lower, upper)})"
            for median, lower, upper in zip(credible.median, credible.lower, credible.upper, strict=True)
        ],
    }
    runs_off = "A posterior runs off the axis to the left; its figures give the whole of it."
    text = theme.chart(words).encode(vertical)
    layers += [
        theme.reference_lines({"x": [settings.null]}).encode(horizontal),
        text.mark_text(align="right", fontWeight="bold").encode(text="label:N", x=alt.value(-12)),
        text.mark_text(align="left").encode(text="figures:N", x=alt.value(_PLOT_WIDTH + 14)),
    ]
    return theme.framed(
        alt.layer(*layers),
        "Posterior distributions of vaccine efficacy",
        f"Each is drawn to the same height, with its median and {credible.name} (shaded).",
        runs_off if (credible.lower < left).any() else "",
        shorten(f"Dotted line: the null, {stated(settings.null)}. Prior: {settings.prior}.", 110),
        assumptions(comparison.analysis).strip(),
        width=_PLOT_WIDTH,
        height=_STRIP_HEIGHT * size,
    )
