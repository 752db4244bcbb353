"""Stopping boundaries: a design's, a trial's path through them, and the alarms of a harm boundary."""

from typing import Any

import altair as alt
import numpy as np
from scipy import special

from casesplit.charts import theme
from casesplit.core.arrays import Floats, Ints
from casesplit.core.effect_scale import EffectScale
from casesplit.core.rounding import number, percent, stated, versus
from casesplit.designs.endpoint_design import Design
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.monitor_tables import decision_in_words
from casesplit.monitoring.monitor_text import assumed_exposure
from casesplit.safety.harm_bound import HarmBound
from casesplit.sequential.bounds import Bounds, Counted

FUTILITY, HARM = "Futility at or above", "Harm at or above"
HARM_STYLE = theme.PURPLE, "diamond"
MARKED_LOOKS = 20
VERTICAL = alt.Y("vaccine:Q", title="Cases in the vaccine arm", axis=alt.Axis(tickCount=6, tickMinStep=1, format=",d"))
OBSERVED = "Observed"


def _cases_axis(count: Counted) -> alt.X:
    title = "Cases in both arms" if count == "all" else "Cases in the control arm"
    return alt.X("cases:Q", title=title, axis=alt.Axis(tickCount=8, tickMinStep=1, format=",d"))


def draw_bounds(design: Design) -> theme.Chart:
    """A design's boundaries, as the vaccine arm's cases against all cases."""
    plan, total = design.plan, design.total
    horizontal = _cases_axis(design.bounds.count)
    guides = [
        (plan.null_share, f"Expected if {plan.effect.symbol} = {plan.effect.stated(plan.null_ve)}"),
        (plan.target_share, f"Expected if {plan.effect.symbol} = {plan.effect.stated(plan.target_ve)}"),
    ]
    layers = []
    for (share, name), offset in zip(guides, (-6, 6), strict=True):
        expected = total * share / (1 if plan.count == "all" else 1 - share)
        line = theme.chart({"cases": [0, total], "vaccine": [0, expected]})
        end = theme.chart({"cases": [total], "vaccine": [expected], "text": [name]})
        line = line.mark_line(color=theme.GREY, strokeWidth=1, strokeDash=theme.DOTTED)
        end = end.mark_text(align="left", dx=10, dy=offset, color=theme.GREY)
        layers += [line.encode(horizontal, VERTICAL), end.encode(horizontal, VERTICAL, text="text:N")]
    styles = _boundary_styles(design.bounds, plan.effect)
    if (harm := design.harm) and harm.counts_primary:
        styles[HARM] = HARM_STYLE
        layers += _harm_layers(harm.cases, harm.bounds, plan.count, styles, total)
    layers += _boundary_layers(design.bounds, plan.effect, styles, len(design.bounds))
    power = f"about {percent(design.power, 0)}" if design.by_model else percent(design.power)
    subtitles = [
        f"One-sided type I error {number(design.stated_alpha, 3)}; power {power} at {plan.effect.of(plan.target_ve)}"
    ]
    if design.by_model:
        subtitles.append("The model's p-value decides, so these numbers of cases are only a guide")
    return theme.framed(alt.layer(*layers), "Stopping boundaries", *subtitles, width=theme.WIDTH - 100)


def _series_layers(
    columns: dict[str, Any], name: str, styles: dict[str, tuple[str, str]], label_offset: int, count: Counted
) -> list[theme.Chart]:
    """A line through whole counts; where they are few, each is marked and labelled.

    `styles` gives the colour and shape of every series in the legend, of which this is `name`.
    """
    size = len(columns["cases"])
    base = theme.chart({**columns, "series": [name] * size})
    horizontal = _cases_axis(count)
    legend = alt.Legend(title=None, columns=4, symbolOpacity=1)
    colours, shapes = zip(*styles.values(), strict=True)
    colour = alt.Color("series:N", legend=legend).scale(domain=list(styles), range=colours)
    shape = alt.Shape("series:N", legend=legend).scale(domain=list(styles), range=shapes)
    ink, _ = styles[name]
    few = size <= MARKED_LOOKS
    line = base.mark_line(color=ink, strokeWidth=1.2 if few else 1.6, interpolate="linear" if few else "step-after")
    marks = base.mark_point(filled=True, opacity=1 if few else 0, size=80)  # unseen ones still make the legend
    layers = [line.encode(horizontal, VERTICAL), marks.encode(horizontal, VERTICAL, colour, shape)]
    if few and label_offset:
        layers.append(base.mark_text(dy=label_offset, color=ink).encode(horizontal, VERTICAL, text="vaccine:Q"))
    return layers


def _success_name(effect: EffectScale) -> str:
    return "Null rejected at or below" if effect.reversed else "Efficacy at or below"


def _boundary_styles(bounds: Bounds, effect: EffectScale) -> dict[str, tuple[str, str]]:
    """The styles of the boundaries that the trial has. Failing at the final analysis is no futility boundary."""
    styles = {_success_name(effect): (theme.BLUE, "triangle-down")}
    if (bounds.futility <= bounds.most)[:-1].any():
        styles[FUTILITY] = theme.VERMILION, "triangle-up"
    return styles


def _boundary_layers(
    bounds: Bounds, effect: EffectScale, styles: dict[str, tuple[str, str]], looks: int
) -> list[theme.Chart]:
    """The boundaries of the first so many `looks`."""
    layers = []
    for name, counts, offset in ((_success_name(effect), bounds.success, 14), (FUTILITY, bounds.futility, -14)):
        if name not in styles:
            continue
        exists = (counts >= 0) & (counts <= bounds.most)
        exists[-1] &= name != FUTILITY  # the final analysis ends the trial whatever it shows
        kept = np.flatnonzero(exists[:looks])
        columns = {"cases": bounds.cases[kept], "vaccine": counts[kept]}
        layers += _series_layers(columns, name, styles, offset, bounds.count)
    return layers


def _harm_layers(
    cases: Ints, bounds: Ints, count: Counted, styles: dict[str, tuple[str, str]], last: int
) -> list[theme.Chart]:
    """The alarm sounds at `bounds` or more vaccine cases among `cases`. It is drawn up to the `last` analysis."""
    across = cases if count == "all" else cases - bounds
    kept = (bounds <= cases) & (across <= last)
    return _series_layers({"cases": across[kept], "vaccine": bounds[kept]}, HARM, styles, 0, count)


def draw_path(run: Monitoring) -> theme.Chart:
    """The path of the split through the boundaries or, if another analysis decides, that of its statistic."""
    if run.analyses:
        return _draw_statistic_path(run)
    looks, look, effect = run.looks, run.deciding_look, run.design.plan.effect
    # An endpoint that is analysed with another has no planned cases at which to draw later boundaries.
    drawn = len(run.bounds) if run.observed.ends_at_total else look + 1
    styles = {OBSERVED: (theme.INK, "circle"), **_boundary_styles(run.bounds, effect)}
    layers = []
    harm, count = run.design.harm, run.bounds.count
    across = looks.cases if count == "all" else looks.control
    if harm and run.harm and harm.counts_primary and looks.harm is None:
        styles[HARM] = HARM_STYLE
        cases, bounds = harm.cases, harm.at_least(harm.cases, run.ratios[look])
        layers += _harm_layers(cases, bounds, count, styles, max(run.bounds.cases[drawn - 1], across[-1]))
    path = {"cases": np.append(0, across), "vaccine": np.append(0, looks.vaccine)}
    layers += [*_boundary_layers(run.bounds, effect, styles, drawn), *_series_layers(path, OBSERVED, styles, 0, count)]
    # An unseen point gives the axis whole ticks where the path and the boundaries stay near 0.
    layers.append(theme.chart({"vaccine": [5]}).mark_point(opacity=0).encode(VERTICAL))
    ahead = (
        " Boundaries beyond the last analysis are projected."
        if run.tested < len(run.bounds) and run.observed.ends_at_total
        else ""
    )
    subtitle = f"{_outcome(run)}{ahead}"
    return theme.framed(
        alt.layer(*layers), "The case split and the stopping boundaries", subtitle, assumed_exposure(run)
    )


def _outcome(run: Monitoring) -> str:
    look = run.deciding_look
    split = versus(run.looks.vaccine[look], run.looks.control[look])
    decision = decision_in_words(run.decision, is_final=bool(run.schedule.final[look]))
    return f"Analysis {look + 1}, with {split} cases: {decision}."


def _draw_statistic_path(run: Monitoring) -> theme.Chart:
    """The primary analysis's z at each analysis, against the z that each nominal level asks for."""
    plan, look = run.design.plan, run.deciding_look
    tested = np.flatnonzero(run.nominal_alphas > 0)
    performed = np.flatnonzero(run.schedule.tested[: look + 1]).tolist()  # with those that test futility alone
    names = [OBSERVED, plan.effect.boundary.capitalize()]
    across: Ints | Floats = run.bounds.cases
    horizontal = alt.X("across:Q", title="Cases" if plan.count == "all" else "Control cases")
    if not run.observed.ends_at_total:  # it is analysed with another endpoint, and has no planned cases
        across = run.schedule.times()
        horizontal = alt.X("across:Q", title="Information fraction", axis=theme.percent_axis(tickCount=5))
    rows = {
        "across": across[[*tested, *performed]],
        "z": [*-special.ndtri(run.nominal_alphas[tested]), *(run.primary(row).z(plan.null_ve) for row in performed)],
        "series": [names[1]] * tested.size + [OBSERVED] * len(performed),
    }
    base = theme.chart(rows).encode(
        horizontal.scale(zero=True),
        alt.Y(
            "z:Q",
            title=f"Z for the null {plan.effect.noun} of {plan.effect.stated(plan.null_ve)}",
            axis=alt.Axis(tickCount=6),
        ),
        alt.Color("series:N", title=None).scale(domain=names, range=[theme.INK, theme.BLUE]),
    )
    shapes = alt.Shape("series:N", title=None).scale(domain=names, range=["circle", "triangle-up"])
    points = base.mark_point(filled=True, opacity=1, size=70 if tested.size <= MARKED_LOOKS else 10).encode(shapes)
    title = f"The prespecified analysis ({run.primary(look).method}) against its boundary"
    return theme.framed(base.mark_line() + points, title, _outcome(run))


def draw_harm(result: HarmBound) -> theme.Chart:
    """The chance that a harm boundary has sounded, case by case."""
    rule = result.rule
    curves = {
        "No effect (false alarms)": rule.false_alarms,
        **{f"VE {stated(ve)}": chances for ve, chances in result.alarms.items()},
    }
    kept = np.unique(np.geomspace(1, rule.cases.size, 1000).round().astype(int) - 1)
    rows = {
        "cases": np.tile(rule.cases[kept], len(curves)),
        "chance": np.concatenate([values[kept] for values in curves.values()]),
        "truth": np.repeat(list(curves), kept.size),
    }
    horizontal = alt.X("cases:Q", title="Cases in both arms", axis=alt.Axis(tickCount=8, tickMinStep=1))
    plot = theme.chart(rows).mark_line(interpolate="step-after")
    plot = plot.encode(
        horizontal.scale(zero=False, nice=False),
        theme.probability_axis("chance", "Cumulative probability of crossing"),
        *theme.line_styles("truth", list(curves), alt.Legend(title=None, symbolType="stroke")),
    )
    subtitle = (
        f"Tested at every case, at a one-sided nominal level of {rule.tail:.15g}; person-time ratio {rule.ratio:.4g}"
    )
    return theme.framed(plot, "Probability of crossing the harm boundary", subtitle, height=theme.HEIGHT - 40)
