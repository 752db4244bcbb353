"""Charts of titres: GMT ratios against their margin, GMTs by visit, and reverse cumulative distribution curves."""

import math
from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.charts.forest import MAX_FOREST_ROWS, Axis, Row, Series, checked_size, forest_plot
from casesplit.core.errors import InputError
from casesplit.core.rounding import listing, number, stated, versus
from casesplit.immunogenicity.result import Immunogenicity
from casesplit.immunogenicity.text import ratio_with_limits

MOST_PANELS = 30
_MOST_STEPS = 150  # of a curve; more could not be seen
_RATIOS_A_PAGE = 20
_WIDEST_RATIO = 1000.0
_TICKS: dict[int, Sequence[float]] = {
    300: [1],
    30: [1, 3],
    5: [1, 2, 5],
    1: [1, 1.5, 2, 3, 5, 7],
}  # in each decade, by the least span of the axis


def _log_axis(values: Any, reach: float = 1.05) -> tuple[alt.Scale, alt.Axis]:
    """A log scale round the positive `values`, with round ticks."""
    known = values[np.isfinite(values) & (values > 0)]
    if not known.size:
        raise InputError("there is no titre to draw")
    low, high = float(known.min() / reach), float(known.max() * reach)
    steps = next(steps for least, steps in _TICKS.items() if high / low >= least)
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [tick for power in decades for step in steps if low <= (tick := step * 10.0**power) <= high]
    return alt.Scale(type="log", domain=[low, high], nice=False), alt.Axis(values=ticks, format=",~g")


def draw_gmt_ratios(result: Immunogenicity) -> theme.Chart:
    """The GMT ratios on which the decision rests, or else all after the baseline, with the margin."""
    return ratio_pages(result, MAX_FOREST_ROWS)[0]


def ratio_pages(result: Immunogenicity, most_rows: int = _RATIOS_A_PAGE) -> list[theme.Chart]:
    """That plot in even pieces, on one scale."""
    settings = result.settings
    decided = result.statistics["decision"].astype(bool)
    data = {key: values[decided if decided.any() else result.later_rows] for key, values in result.statistics.items()}
    checked_size(data["assay"].size)
    labels, groups = data["assay"], data["visit"]
    if settings.lots:
        labels, groups = data["vaccine"] + " v " + data["control"], data["assay"] + ", " + data["visit"]
    counted = "paired" if settings.ancova else "participants"
    counts = list(map(versus, data[f"vaccine_{counted}"], data[f"control_{counted}"]))
    rows = [Row(labels[at], groups[at], counts[at]) for at in range(labels.size)]
    places = {group: place for place, group in enumerate(dict.fromkeys(groups))}
    order = np.argsort([places[group] for group in groups], kind="stable")
    names = {"ratio": f"GMT ratio and {stated(settings.level)} confidence interval"}
    if settings.censoring == "both" and data["modelled"].any():
        names["model_ratio"] = "Censored-normal model"
    estimates = {name: np.array([data[key + end] for end in ("", "_lower", "_upper")]) for key, name in names.items()}
    margins = [] if settings.margin is None else [settings.margin]
    if settings.lots:
        margins += [1 / margin for margin in margins]
    limits = np.append([0.5, 2, *margins], list(estimates.values()))
    scale, ticks = _log_axis(limits[(limits > 1 / _WIDEST_RATIO) & (limits < _WIDEST_RATIO)], 1.2)
    horizontal = alt.X("x:Q", title="GMT ratio (log scale)", scale=scale, axis=ticks)
    caption = f"Dotted: the margin at {listing([number(margin, 3) for margin in margins])}." if margins else ""
    axis = Axis(horizontal, tuple(scale["domain"]), 1, margins, caption, ratio_with_limits)
    pages, plots = np.array_split(order, math.ceil(order.size / most_rows)), []
    for place, page in enumerate(pages, start=1):
        title = f"GMT ratios: {result.compared}" + (f" (part {place} of {len(pages)})" if len(pages) > 1 else "")
        series = [Series(name, *values[:, page]) for name, values in estimates.items()]
        plots.append(forest_plot([rows[at] for at in page], series, axis, title, "Participants", "Ratio (CI)"))
    return plots


def _panels(plot: theme.Chart, assays: Sequence[str], title: str, subtitle: str) -> theme.Chart:
    """The plot once for each of the first assays."""
    shown = list(assays[:MOST_PANELS])
    columns = min(len(shown), 2 if len(shown) == 4 else 3 if len(shown) <= 9 else 5)
    width = theme.WIDTH / columns
    more = f"The first {MOST_PANELS} of {len(assays)} assays." if len(assays) > MOST_PANELS else ""
    header = alt.Header(labelFontWeight="bold", labels=len(assays) > 1, labelLimit=width)
    panels = plot.properties(width=width, height=min(theme.HEIGHT, 0.8 * width))
    panels = panels.facet(alt.Facet("assay:N", title=None, sort=shown, header=header), columns=columns)
    return panels.resolve_axis(x="independent").properties(title=theme.title(title, subtitle, more))


def _arm_colour(result: Immunogenicity) -> alt.Color:
    return alt.Color("arm:N", title=None).scale(domain=list(result.groups), range=theme.PALETTE)


def draw_gmt(result: Immunogenicity) -> theme.Chart:
    """Each arm's GMT with its interval, by visit."""
    samples, arms = result.measures.samples, list(result.groups)
    shown = np.isin(result.by_arm["assay"], samples.assays[:MOST_PANELS]) & (result.by_arm["participants"] > 0)
    data = {key: result.by_arm[key][shown] for key in ("assay", "visit", "arm", "gmt", "gmt_lower", "gmt_upper")}
    scale, ticks = _log_axis(np.concatenate([data["gmt"], data["gmt_lower"], data["gmt_upper"]]), 1.3)
    crowded = sum(map(len, samples.visits)) * min(len(samples.assays), 5) > 60
    labels = alt.Axis(labelAngle=-40 if crowded else 0)
    base = theme.chart(data).encode(
        alt.X("visit:N", title=None, axis=labels).scale(
            domain=list(samples.visits), paddingInner=0.75, paddingOuter=0.4
        ),
        alt.XOffset("arm:N").scale(domain=arms),
        _arm_colour(result),
    )
    vertical = alt.Y("gmt:Q", title="GMT (log scale)", scale=scale, axis=ticks)
    plot = alt.layer(
        base.mark_line(strokeWidth=1).encode(vertical),
        base.mark_rule(strokeWidth=1.5).encode(y="gmt_lower:Q", y2="gmt_upper:Q"),
        base.mark_point(filled=True, opacity=1, size=40).encode(
            vertical, alt.Shape("arm:N", title=None).scale(domain=arms)
        ),
    )
    subtitle = f"With {stated(result.settings.level)} confidence intervals."
    return _panels(plot, samples.assays, "Geometric mean titres by visit", subtitle)


def draw_reverse_cumulative(result: Immunogenicity) -> theme.Chart:
    """The share of each arm at or above each titre, at each visit."""
    measures, samples = result.measures, result.measures.samples
    data: dict[str, list[Any]] = {key: [] for key in ("assay", "visit", "arm", "titre", "share")}
    for assay, visit in np.ndindex(min(len(samples.assays), MOST_PANELS), len(samples.visits)):
        for arm, members in result.groups.items():
            titres, shares = measures.reverse_cumulative(assay, visit, members)
            steps = theme.evenly(titres.size, min(titres.size, _MOST_STEPS))
            # The curve ends by falling to zero at the highest titre.
            for titre, share in [*zip(titres[steps], shares[steps], strict=True), *((top, 0) for top in titres[-1:])]:
                row = samples.assays[assay], samples.visits[visit], arm, float(titre), float(share)
                for values, value in zip(data.values(), row, strict=True):
                    values.append(value)
    scale, ticks = _log_axis(np.array(data["titre"]))
    plot = (
        theme.chart(data)
        .mark_line(interpolate="step-before", strokeWidth=1.5)
        .encode(
            alt.X("titre:Q", title="Titre (log scale)", scale=scale, axis=ticks),
            theme.probability_axis("share", "Participants at or above the titre"),
            _arm_colour(result),
            alt.StrokeDash("visit:N", title=None).scale(domain=list(reversed(samples.visits))),
            alt.Order("share:Q", sort="descending"),
        )
    )
    subtitle = "A titre below the LLOQ is drawn at half the LLOQ." if samples.below.any() else ""
    return _panels(plot, samples.assays, "Reverse cumulative distribution curves", subtitle)
