"""Charts of a prior: its density on three scales, the case splits that it predicts, and the effect of its weight."""

from collections.abc import Callable
from textwrap import shorten

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.charts.posterior import LOWEST_VE_DRAWN
from casesplit.core.arrays import Floats
from casesplit.core.rounding import counted, percent, risk, stated
from casesplit.core.scales import log_ratio_from_ve, share_from_ve, ve_from_log_ratio, ve_from_share
from casesplit.inference.borrowing_sweep import BorrowingSweep
from casesplit.inference.posterior.distribution import central_counts
from casesplit.inference.prior_description import PriorDescription, Scale

_PANEL_WIDTH, _PANEL_HEIGHT, _POINTS = 230, 190, 401
_MOST_BARS = 200


def draw_prior(description: PriorDescription) -> theme.Chart:
    """One prior on three scales, side by side: flat on one is not flat on another."""
    ratio, ve = description.ratio, description.ve
    lowest = description.prior.ve_range[0]
    # The VE axis starts just below the prior's least VE or, if that is far off, below its interval or its median.
    left = lowest - 0.1 * (1 - lowest) if lowest >= -5 else max(ve.lower - 0.2, min(-2, 2 * ve.median - 1), -1e6)
    left = np.floor(min(left, description.null - 0.1, -0.1) * 10) / 10
    log_ratio = description.log_ratio
    margin = 0.4 * (log_ratio.upper - log_ratio.lower)
    log_ends = log_ratio.lower - margin, log_ratio.upper + margin
    panels = [
        _panel(description, "Vaccine efficacy", ve, (left, 1), log_ratio_from_ve, lambda at: 1 / (1 - at)),
        _panel(
            description,
            "Vaccine share of cases",
            description.share,
            (0, 1),
            lambda at: log_ratio_from_ve(ve_from_share(at, ratio)),
            lambda at: 1 / (at * (1 - at)),
        ),
        _panel(description, "Log ratio, log(1 - VE)", log_ratio, log_ends, lambda at: at, np.ones_like),
    ]
    lines = [f"Shaded: the central {stated(description.level)}. Dotted line: the median."]
    if (unseen := float(description.distribution.prob_at_most(left))) >= 0.001:
        lines[0] += f" {percent(unseen)} of the probability lies to the left of the VE axis."
    return alt.hconcat(*panels, spacing=28).properties(title=theme.title(shorten(description.title, 110), *lines))


def _panel(
    description: PriorDescription,
    name: str,
    scale: Scale,
    ends: tuple[float, float],
    to_log_ratio: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
) -> theme.Chart:
    """The prior's density on one scale, between `ends`. `jacobian` is the slope of log(1 - VE) on that scale."""
    # Points at the prior's own quantiles too, so that a narrow peak is drawn.
    peaks = description.density.log_ratio_exceeded(np.linspace(0.001, 0.999, 200))
    even = np.linspace(*ends, _POINTS)[1:-1]
    left, _ = ends
    is_log = scale is description.log_ratio
    quantiles = peaks if is_log else ve_from_log_ratio(peaks)
    if scale is description.share:
        quantiles = share_from_ve(quantiles, description.ratio)
    shaded = np.linspace(max(scale.lower, left), max(scale.upper, left), 50)
    at = np.unique(np.concatenate([even, quantiles, shaded]))
    at = at[(at >= even[0]) & (at <= even[-1])]
    density = np.exp(description.prior.log_density(to_log_ratio(at), description.ratio)) * jacobian(at)
    inside = (at >= scale.lower) & (at <= scale.upper)
    axis = alt.Axis(tickCount=5) if is_log else theme.percent_axis(tickCount=4, labelFlush=False)
    horizontal = alt.X("x:Q", title=name, axis=axis).scale(domain=list(map(float, ends)), nice=False)
    vertical = alt.Y("density:Q", title="Probability density" if scale is description.ve else None)
    vertical = vertical.axis(tickCount=4).scale(domain=[0, 1.15 * float(density.max()) or 1], nice=False)
    band = theme.chart({"x": at[inside], "density": density[inside]})
    curve = theme.chart({"x": at, "density": density})
    median = theme.chart({"x": [scale.median]})
    return alt.layer(
        band.mark_area(color=theme.BLUE, opacity=0.2).encode(horizontal, vertical.stack(None)),
        curve.mark_line(color=theme.BLUE).encode(horizontal, vertical),
        median.mark_rule(color=theme.GREY, strokeDash=theme.DOTTED, clip=True).encode(horizontal),
    ).properties(width=_PANEL_WIDTH, height=_PANEL_HEIGHT)


def draw_predicted(description: PriorDescription) -> theme.Chart:
    """The splits that a prior predicts."""
    cases = description.cases
    fewest, _, most = central_counts(description.predicted, description.level)
    # Bars also break at the limits, so that each is wholly inside or outside.
    edges = np.union1d(np.arange(0, cases + 1, -(-cases // _MOST_BARS)), [fewest, most + 1, cases + 1])
    starts = edges[:-1]
    gap = 0.4 if cases <= 120 else 0.5
    bars = {
        "from": starts - gap,
        "to": edges[1:] - 1 + gap,
        "chance": np.add.reduceat(description.predicted, starts) / np.diff(edges),
        "inside": (starts >= fewest) & (starts <= most),
    }
    plot = (
        theme.chart(bars)
        .mark_rect()
        .encode(
            alt.X("from:Q", title="Cases in the vaccine arm")
            .scale(domain=[-0.5, cases + 0.5], nice=False)
            .axis(format=",d", tickCount=min(cases, 10)),
            alt.Y("chance:Q", title="Prior predictive probability", axis=theme.percent_axis(tickCount=5)),
            alt.Color("inside:N", legend=None).scale(domain=[True, False], range=[theme.BLUE, "#B5B5B5"]),
            x2="to:Q",
            y2=alt.datum(0),
        )
    )
    return theme.framed(
        plot,
        f"How the prior expects {counted(cases, 'case')} to split",
        shorten(f"Prior: {description.prior}", 95),
        f"Blue: the central {stated(description.level)}, from {fewest:,} to {most:,} vaccine cases",
    )


def draw_tipping(sweep: BorrowingSweep) -> theme.Chart:
    """The posterior median and credible interval, and the probability of exceeding the null, at each weight."""
    effect = sweep.effect
    marks = {"Weight in the analysis prior": sweep.borrowing.weight}
    if not np.isnan(sweep.tipping_weight):
        marks[f"Tipping point, {risk(sweep.tipping_weight)}"] = sweep.tipping_weight
    # The posterior moves fastest near the two ends.
    weights = np.unique(np.append((1 - np.cos(np.linspace(0, np.pi, 25))) / 2, list(marks.values())).round(9))
    data = sweep.at(weights.tolist())
    limits = {key: np.maximum(data[key], LOWEST_VE_DRAWN) for key in ("lower", "median", "upper")}
    curves = theme.chart({"x": weights, "chance": data["prob_above_null"], **limits})
    horizontal = alt.X("x:Q", title="Prior weight on the earlier evidence", axis=theme.percent_axis(tickCount=5))
    legend = alt.Legend(title=None, symbolType="stroke")
    styles = theme.line_styles("mark", list(marks), legend, [theme.GREEN, theme.VERMILION], [theme.SOLID, theme.DASHED])
    rules = theme.chart({"x": list(marks.values()), "mark": list(marks)}).mark_rule().encode(horizontal, *styles)

    def effect_at(field: str) -> alt.Y:
        axis = alt.Y(f"{field}:Q", title=effect.title, axis=theme.effect_axis(effect, tickCount=6))
        return axis.scale(domainMin=min(limits["lower"].min(), sweep.null) - 0.02, reverse=effect.reversed)

    chance = alt.Y("chance:Q", title=f"Probability that {effect.inequality(sweep.null)}").scale(zero=False)
    chance = chance.axis(theme.percent_axis(tickCount=6))
    estimates = alt.layer(
        curves.mark_area(color=theme.BLUE, opacity=0.2).encode(horizontal, effect_at("lower"), y2="upper:Q"),
        curves.mark_line(color=theme.BLUE).encode(horizontal, effect_at("median")),
        theme.reference_lines({"null": [sweep.null]}).encode(effect_at("null")),
    )
    chances = alt.layer(
        curves.mark_line(color=theme.BLUE).encode(horizontal, chance),
        theme.reference_lines({"chance": [sweep.certainty]}).encode(chance),
    )
    title = theme.title(
        sweep.title,
        f"Left: the posterior median and its {stated(sweep.level)} credible interval. The dotted line is the null.",
        f"Right: the dotted line is the threshold for the conclusion, {stated(sweep.certainty)}.",
    )
    panels = ((panel + rules).properties(width=280, height=230) for panel in (estimates, chances))
    return alt.hconcat(*panels, spacing=32).properties(title=title)
