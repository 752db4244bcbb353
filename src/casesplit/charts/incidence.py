"""Charts of participants over time: cumulative incidence, strains, episodes, clusters, and VE as it wanes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.cohorts.analyses.clusters import Clusters
from casesplit.cohorts.analyses.crossover import Crossover
from casesplit.cohorts.analyses.episodes import AVERTED, PER, Episodes
from casesplit.cohorts.analyses.strains import Strains
from casesplit.cohorts.analyses.waning import Waning
from casesplit.core.arrays import Floats
from casesplit.core.rounding import number, stated, versus, whole
from casesplit.core.split import ARMS
from casesplit.core.table import printable, shortened
from casesplit.inference.efficacy_table import YEARS_IN
from casesplit.survival.kaplan_meier import Incidence

ARM_NAMES, ARM_COLOURS = ["Vaccine", "Control"], [theme.BLUE, theme.VERMILION]
_LINE = 17
_KAPLAN_MEIER_STEPS = 800  # finer than the eye can see
_STRAIN_STEPS, _MOST_PANELS = 200, 12
_PANEL = {"width": theme.WIDTH // 2 - 30, "height": 170}
_EPISODE_STEPS = 120  # each step's variance takes a pass over all the rows
_MOST_LABELS = 10


def _top_of_scale(values: Floats, upper: Floats, people: Any) -> float:
    """The top of the vertical axis. The band balloons as the last few leave, so only its steady part counts."""
    steady = people >= people.max(axis=1, keepdims=True) / 10
    return 1.08 * float(max(np.nanmax(upper[steady], initial=0), np.nanmax(values, initial=0))) or 1.0


def _arm_curves(
    time: Floats, curves: Sequence[Floats], arms: Sequence[str], horizontal: alt.X, **vertical: Any
) -> list[theme.Chart]:
    """`curves` are the values, lower limits and upper limits, with a row for each arm. `vertical` is for that axis."""
    shown = ~np.isnan(curves[0])
    columns = {key: values[shown] for key, values in zip(("value", "lower", "upper"), curves, strict=True)}
    columns |= {"time": np.tile(time, (2, 1))[shown], "arm": np.repeat(arms, shown.sum(axis=1))}
    legend = alt.Legend(title=None, orient="top-left", symbolType="stroke", symbolSize=400, symbolOpacity=1)
    base = theme.chart(columns)
    return [
        *(
            base.transform_filter(alt.FieldEqualPredicate(field="arm", equal=arm))
            .mark_area(interpolate="step-after", color=colour, opacity=0.16, clip=True)
            .encode(horizontal, alt.Y("lower:Q", **vertical), y2="upper:Q")
            for arm, colour in zip(arms, ARM_COLOURS, strict=True)
        ),
        base.mark_line(interpolate="step-after", strokeWidth=1.8).encode(
            horizontal,
            alt.Y("value:Q", **vertical),
            *theme.line_styles("arm", list(arms), legend, ARM_COLOURS, [theme.SOLID, [6, 2]]),
        ),
    ]


def _follow_up_axis(title: str, marks: Floats, last: float) -> alt.X:
    axis = alt.Axis(values=marks.tolist(), format=",.6~g", labelFlush=False)
    return alt.X("time:Q", title=title, axis=axis).scale(domain=[marks[0], last], nice=False)


def _counts_beneath(
    marks: Floats, blocks: Mapping[str, Any], arms: Sequence[str], horizontal: alt.X
) -> list[theme.Chart]:
    """Rows of counts under the axis, such as the numbers at risk. Each block has a row for each arm."""
    arms = [shortened(arm, 28) for arm in arms]
    margin = -max(58, 6.5 * max(map(len, arms))) - 3.4 * max(len(whole(counts.max())) for counts in blocks.values())
    layers = []

    def label(words: str, y: float, **style: Any) -> theme.Chart:
        layer = theme.chart({"text": [words]}).mark_text(align="left", fontSize=11, **style)
        return layer.encode(text="text:N", x=alt.value(margin), y=alt.value(y))

    for block, (heading, counts) in enumerate(blocks.items()):
        y = theme.HEIGHT + 54 + block * 3.3 * _LINE
        layers.append(label(heading, y, fontWeight="bold"))
        for row, (arm, colour) in enumerate(zip(arms, ARM_COLOURS, strict=True)):
            count_labels = theme.chart({"time": marks, "text": map(whole, counts[row])}).mark_text(fontSize=11)
            at = y + (row + 1) * _LINE
            layers += [label(arm, at, color=colour), count_labels.encode(horizontal, text="text:N", y=alt.value(at))]
    return layers


def draw_incidence(incidence: Incidence, arms: Sequence[str] = ARM_NAMES) -> theme.Chart:
    """Cumulative incidence in each arm, with bands, and the numbers at risk beneath."""
    curves, marks = incidence.at(incidence.steps(_KAPLAN_MEIER_STEPS)), incidence.landmarks
    horizontal = _follow_up_axis(incidence.clock, marks.time, incidence.longest.max())
    scale = alt.Scale(domain=[0, min(1, _top_of_scale(curves.risk, curves.upper, curves.at_risk))], nice=False)
    vertical = {"title": "Cumulative incidence", "axis": theme.percent_axis(tickCount=6, grid=True), "scale": scale}
    layers = _arm_curves(curves.time, (curves.risk, curves.lower, curves.upper), arms, horizontal, **vertical)
    counts = {"Number at risk": marks.at_risk, "Cumulative cases": marks.cases}
    subtitle = f"One minus the Kaplan-Meier estimate. Shaded: pointwise {stated(incidence.level)} confidence band."
    plot = alt.layer(*layers, *_counts_beneath(marks.time, counts, arms, horizontal))
    return theme.framed(plot, f"Kaplan-Meier plot of {incidence.title.lower()}", subtitle)


def draw_strains(strains: Strains, arms: Sequence[str] = ARM_NAMES) -> theme.Chart:
    """Each strain's cumulative incidence in each arm, on one scale."""
    incidence = strains.incidence
    assert incidence is not None
    all_curves = strains.at(incidence.steps(_STRAIN_STEPS))
    commonest = sorted(all_curves, key=lambda label: -all_curves[label].cases[:, -1].sum())[:_MOST_PANELS]
    curves = {label: curve for label, curve in all_curves.items() if label in commonest}
    marks = incidence.landmarks.time
    horizontal = _follow_up_axis(incidence.clock, marks[:: 1 + marks.size // 6], incidence.longest.max())
    top = min(1, max(_top_of_scale(curve.risk, curve.upper, curve.at_risk) for curve in curves.values()))
    vertical = {"title": "Cumulative incidence", "axis": theme.percent_axis(tickCount=5, grid=True)}
    vertical["scale"] = alt.Scale(domain=[0, top], nice=False)
    panels = []
    for label, curve in curves.items():
        name = alt.Title(f"{printable(shortened(label, 28))}: {versus(*curve.cases[:, -1])}", fontSize=12)
        layers = _arm_curves(curve.time, (curve.risk, curve.lower, curve.upper), arms, horizontal, **vertical)
        panels.append(alt.layer(*layers).properties(title=name, **_PANEL))
    band = f"a pointwise {stated(incidence.level)} confidence band"
    subtitles = [f"The Aalen-Johansen estimate, with {band}. Cases are vaccine v control."]
    if len(curves) < len(all_curves):
        subtitles.append(f"The {len(curves)} commonest of {len(all_curves)} strains are shown.")
    title = theme.title("Cumulative incidence by strain", *subtitles, strains.summary())
    return alt.concat(*panels, columns=2).properties(title=title)


def draw_episodes(episodes: Episodes, arms: Sequence[str] = ARM_NAMES) -> theme.Chart:
    """Mean cumulative episodes in each arm, with bands, and the episodes averted."""
    observed, marks = episodes.observed, episodes.observed.landmarks
    means = episodes.at(observed.steps(_EPISODE_STEPS))
    horizontal = _follow_up_axis(observed.clock, marks.time, observed.longest.max())
    mean, lower, upper = (PER * values[:AVERTED] for values in (means.mean, means.lower, means.upper))
    scale = alt.Scale(domain=[0, _top_of_scale(mean, upper, means.observed)], nice=False)
    vertical = {"title": f"Episodes per {PER:,} participants", "axis": alt.Axis(tickCount=6, grid=True), "scale": scale}
    layers = _arm_curves(means.time, (mean, lower, upper), arms, horizontal, **vertical)
    counts = {"Observed": marks.at_risk, "Cumulative episodes": marks.cases}
    band = f"The Nelson-Aalen estimate. Shaded: pointwise {stated(observed.level)} robust confidence band."
    plot = alt.layer(*layers, *_counts_beneath(marks.time, counts, arms, horizontal))
    return theme.framed(plot, episodes.title, band, episodes.averted())


def draw_episode_counts(episodes: Episodes, arms: Sequence[str] = ARM_NAMES) -> theme.Chart:
    """The share of each arm that had each number of episodes."""
    table = episodes.distribution
    labels = table.data["episodes"]
    shares = np.concatenate([table.data[arm] / table.data[arm].sum() for arm in ARMS])
    bars = theme.chart({"episodes": labels * 2, "arm": np.repeat(arms, len(labels)), "share": shares}).mark_bar()
    plot = bars.encode(
        alt.X("episodes:N", title="Episodes", sort=labels, axis=alt.Axis(labelAngle=0)),
        alt.Y("share:Q", title="Percentage of the arm", axis=theme.percent_axis(tickCount=6, grid=True)),
        alt.XOffset("arm:N", sort=list(arms)),
        alt.Color("arm:N", title=None).scale(domain=list(arms), range=ARM_COLOURS),
    )
    return theme.framed(plot, table.title, "In each pair, the vaccine arm is on the left.", episodes.averted())


def draw_clusters(clusters: Clusters, arms: Sequence[str] = ARM_NAMES) -> theme.Chart:
    """Each cluster's rate against its size, with each arm's overall rate."""
    cases, time, _ = clusters.estimation.totals
    unit = "person-years" if clusters.time_unit else "units of person-time"
    scale = PER / YEARS_IN.get(clusters.time_unit, 1)  # as in the efficacy table
    title = f"Cases per {PER:,} {unit if clusters.estimation.choices.has_person_time else 'participants'}"
    vertical = alt.Y("rate:Q", title=title, axis=alt.Axis(tickCount=6, grid=True))
    colour = alt.Color("arm:N", title=None).scale(domain=list(arms), range=ARM_COLOURS)
    shape = alt.Shape("arm:N", title=None).scale(domain=list(arms), range=["circle", "triangle-up"])
    columns = {"size": clusters.sizes, "rate": scale * clusters.rates, "arm": np.where(clusters.vaccine, *arms)}
    order = np.lexsort((columns["rate"], columns["size"]))  # so that the file does not say which cluster is which
    points = theme.chart({key: values[order] for key, values in columns.items()})
    overall = theme.chart({"rate": scale * cases / time, "arm": arms})
    subtitle = f"Dashed lines: each arm's overall rate. The design effect is {number(clusters.design_effect, 3)}."
    plot = alt.layer(
        overall.mark_rule(strokeDash=theme.DASHED).encode(vertical, colour),
        points.mark_point(filled=True, size=70, opacity=0.8).encode(
            alt.X("size:Q", title="Participants in the cluster", axis=alt.Axis(tickCount=6)), vertical, colour, shape
        ),
    )
    return theme.framed(plot, "Incidence in each cluster", subtitle)


# The charts that name the arms, and so can take a trial's own labels for them.
BY_ARM: dict[str, Callable[..., theme.Chart]] = {
    "incidence": draw_incidence,
    "strains": draw_strains,
    "episodes": draw_episodes,
    "episode_counts": draw_episode_counts,
    "clusters": draw_clusters,
}


def draw_waning(result: Waning | Crossover) -> theme.Chart:
    """VE in each window of time with its interval, under the smooth curve and its band."""
    picture, effect = result.picture, result.effect
    ve, lower, upper, null = picture.ve, picture.lower, picture.upper, picture.null
    smooth = picture.smooth or picture.line
    start, end = picture.edges[:-1], picture.edges[1:]
    lowest = min(np.nanmin(lower, initial=0), np.min(smooth.lower) if smooth else 0)
    estimates = np.append(ve[np.isfinite(ve)], smooth.ve if smooth else [])
    floor = max(lowest, min(-1, np.min(estimates, initial=0) - 0.2))
    bottom = np.floor(min(floor, null - 0.05) * 5) / 5
    horizontal = alt.X(
        "time:Q", title=picture.clock, axis=alt.Axis(values=picture.edges.tolist(), format=",.4~r")
    ).scale(domain=picture.edges[[0, -1]].tolist(), nice=False)

    def vertical(key: str) -> alt.Y:
        axis = theme.effect_axis(effect, tickCount=6, grid=True)
        return alt.Y(f"{key}:Q", title=effect.title, axis=axis).scale(
            domain=[bottom, 1], nice=False, reverse=effect.reversed
        )

    def chart(rows: np.ndarray, **columns: np.ndarray) -> theme.Chart:
        return theme.chart({key: values[rows] for key, values in columns.items()})

    layers = [theme.reference_lines({"ve": [null]}).encode(vertical("ve"))]
    curves = []
    if smooth:
        band = {key: np.maximum(getattr(smooth, key), bottom - 1) for key in ("ve", "lower", "upper")}
        curve = theme.chart({"time": smooth.time, **band})
        layers += [
            curve.mark_area(color=theme.BLUE, opacity=0.16, clip=True).encode(
                horizontal, vertical("lower"), y2="upper:Q"
            ),
            curve.mark_line(color=theme.BLUE, clip=True).encode(horizontal, vertical("ve")),
        ]
        curves.append("Solid line: the smooth Cox estimate, with its pointwise band.")
    if picture.line and picture.smooth and picture.smooth.knots.size > 2:
        line = theme.chart({"time": picture.line.time, "ve": picture.line.ve})
        dashed = line.mark_line(color=theme.VERMILION, strokeDash=theme.DASHED, clip=True)
        layers.append(dashed.encode(horizontal, vertical("ve")))
        curves.append("Dashed: a linear log hazard ratio.")
    middle = (start + end) / 2
    known, drawn = ~np.isnan(ve), ve >= bottom
    point: dict[str, Any] = {"color": theme.INK, "filled": True, "opacity": 1, "size": 60}
    layers += [
        chart(drawn, time=start, end=end, ve=ve)
        .mark_rule(color=theme.GREY)
        .encode(horizontal, vertical("ve"), x2="end:Q"),
        chart(known, time=middle, lower=np.maximum(lower, bottom), upper=np.maximum(upper, bottom))
        .mark_rule(color=theme.INK, strokeWidth=1.5)
        .encode(horizontal, vertical("lower"), y2="upper:Q"),
        chart(known & (lower < bottom), time=middle, ve=np.full(ve.size, bottom))
        .mark_point(shape="triangle-up" if effect.reversed else "triangle-down", **point)
        .encode(horizontal, vertical("ve")),
        chart(drawn, time=middle, ve=ve).mark_point(shape="square", **point).encode(horizontal, vertical("ve")),
    ]
    subtitles = [f"Squares: {effect.name} in each window, with its {picture.interval_name}."]
    subtitles += [" ".join(curves), f"Dotted line: the null, {effect.stated(null)}."]
    if ve.size <= _MOST_LABELS:
        labels = theme.chart({"time": middle, "text": picture.cases}).mark_text(fontSize=11)
        layers.append(labels.encode(horizontal, text="text:N", y=alt.value(-12)))
        subtitles[-1] += f" Above each window: its {picture.cases_are}."
    return theme.framed(alt.layer(*layers), picture.title, *subtitles, picture.finding)
