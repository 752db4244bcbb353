"""Charts of power: against the true VE and the number of cases, given the data so far, and by the control's share."""

from collections.abc import Iterable

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Floats, floats
from casesplit.core.rounding import percent, stated, versus, whole
from casesplit.designs.comparison import DesignComparison
from casesplit.designs.design import operating_characteristics
from casesplit.designs.endpoint_design import Design
from casesplit.designs.estimation import METHODS, Performance
from casesplit.designs.sample_size.trial_calendar import TrialCalendar, blocks
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.plan.endpoint import EndpointPlan

_DASHES = [theme.SOLID, [6, 3], [2, 2], [8, 3, 2, 3]]
_OBEYED = "If the trial obeys every boundary"
_MOST_BARS, _MOST_PANELS = 12, 6


def _ve_grid(plans: Iterable[EndpointPlan]) -> Floats:
    """From below the null to beyond the target, ending on round values."""
    nulls, targets = zip(*((plan.null_ve, plan.target_ve) for plan in plans), strict=True)
    gap = max(targets) - min(nulls)
    return np.linspace(np.floor((min(nulls) - gap / 2) * 20) / 20, min(np.ceil((max(targets) + gap) * 20) / 20, 1), 121)


def _ve_axis(grid: Floats, plan: EndpointPlan, ticks: int = 8) -> alt.X:
    effect = plan.effect
    return alt.X("ve:Q", title=f"True {effect.title.lower()}", axis=theme.effect_axis(effect, tickCount=ticks)).scale(
        domain=[grid[0], grid[-1]], nice=False, reverse=effect.reversed
    )


def _hypothesis_marks(plan: EndpointPlan, horizontal: alt.X) -> theme.Chart:
    """Dotted lines at the null and target VEs."""
    marks = theme.chart({"ve": [plan.null_ve, plan.target_ve], "text": ["Null", "Target"]})
    rules = marks.mark_rule(color=theme.GREY, strokeDash=theme.DOTTED).encode(horizontal)
    return rules + marks.mark_text(dy=-7, color=theme.GREY).encode(horizontal, text="text:N", y=alt.value(0))


def draw_power(result: Design | DesignComparison) -> theme.Chart:
    """Power and expected cases against the true VE, for one design or several."""
    designs = result.designs if isinstance(result, DesignComparison) else {"": result}
    grid = _ve_grid(design.plan for design in designs.values())
    curves = [operating_characteristics(design, grid) for design in designs.values()]
    rows = {
        "ve": np.tile(grid, len(curves)),
        "power": np.concatenate([curve.power for curve in curves]),
        "cases": np.concatenate([curve.expected_cases for curve in curves]),
        "plan": np.repeat(list(designs), grid.size),
    }
    first_plan = next(iter(designs.values())).plan
    horizontal = _ve_axis(grid, first_plan)
    legend = alt.Legend(title=None, symbolType="stroke", columns=4) if len(designs) > 1 else None
    lines = (
        theme.chart(rows)
        .mark_line()
        .encode(horizontal, *theme.line_styles("plan", list(designs), legend, dashes=_DASHES))
    )
    marks = _hypothesis_marks(first_plan, horizontal)
    panels = [
        theme.probability_axis("power", "Power"),
        alt.Y("cases:Q", title="Expected cases", axis=alt.Axis(grid=True, tickCount=5)),
    ]
    charts = [(lines.encode(vertical) + marks).properties(width=theme.WIDTH, height=190) for vertical in panels]
    return alt.vconcat(*charts).properties(title=theme.title("Power and expected cases", _OBEYED))


def draw_estimation(design: Design) -> theme.Chart:
    """Coverage, width, bias and mean squared error against the true VE, with a line for each method."""
    estimation, plan = design.estimation, design.plan
    assert estimation is not None
    grid = _ve_grid([plan])
    grid = grid[1 - grid > (1 - plan.target_ve) / 4 - 1e-9]  # near 100%, errors in the log ratio dwarf the rest
    evaluations = [estimation.at(ve) for ve in grid.tolist()]
    names = {key: f"{METHODS[key][1]} ({METHODS[key][0].lower()})" for key in estimation.reported}
    rows = {"ve": np.tile(grid, len(names)), "method": np.repeat(list(names.values()), grid.size)}
    for figure in Performance._fields:
        rows[figure] = floats([getattr(each.methods[key], figure) for key in names for each in evaluations])
    horizontal = _ve_axis(grid, plan, ticks=4)
    legend = alt.Legend(title="Interval (estimate)", symbolType="stroke", columns=2)
    styles = theme.line_styles("method", list(names.values()), legend, dashes=_DASHES)
    lines = theme.chart(rows).mark_line(strokeWidth=1.5).encode(horizontal, *styles)

    def panel(figure: str, title: str, axis: alt.Axis, ideal: float | None = None) -> theme.Chart:
        vertical = alt.Y(f"{figure}:Q", title=title, axis=axis).scale(zero=figure != "coverage")
        layers = lines.encode(vertical) + _hypothesis_marks(plan, horizontal)
        if ideal is not None:
            layers += theme.reference_lines({figure: [ideal]}).encode(vertical)
        return layers.properties(width=theme.WIDTH / 2 - 25, height=170)

    plain = alt.Axis(grid=True, tickCount=5)
    coverage = panel("coverage", "Coverage", theme.percent_axis(grid=True, tickCount=5), estimation.level)
    panels = [coverage, panel("width", "Mean width", plain), panel("bias", "Bias", plain, 0)]
    title = theme.title(
        "The estimate and its interval after stopping",
        "Exact, if every boundary is obeyed. Width, bias and error are on the scale of the log ratio.",
        "A negative bias favours the vaccine. Infinite estimates and limits count only in coverage.",
    )
    return alt.concat(*panels, panel("mse", "Mean squared error", plain), columns=2).properties(title=title)


def draw_borrowing(design: Design) -> theme.Chart:
    """The type I error and the power against the weight on the earlier evidence."""
    assert design.borrowing is not None
    assert design.borrowing.sweep is not None
    plan, sweep = design.plan, theme.chart(design.borrowing.sweep.data)
    horizontal = alt.X("weight:Q", title="Weight on the earlier evidence", axis=theme.percent_axis(tickCount=5))
    planned = sweep.transform_filter("datum.planned").mark_circle(size=110, color=theme.VERMILION, opacity=1)

    def panel(figure: str, title: str, goal: float) -> theme.Chart:
        vertical = alt.Y(f"{figure}:Q", title=title, axis=theme.percent_axis(grid=True, tickCount=5))
        vertical = vertical.scale(zero=figure == "alpha")
        curve = sweep.mark_line(color=theme.BLUE, point={"color": theme.BLUE}) + planned
        goal_line = theme.reference_lines({figure: [goal]}).encode(vertical)
        layers = alt.layer(goal_line, curve.encode(horizontal, vertical))
        return layers.properties(width=theme.WIDTH / 2 - 25, height=200)

    power = panel("power", f"Power at {plan.effect.of(plan.target_ve)}", plan.power)
    title = theme.title(
        "What borrowing costs and gains",
        "The thresholds are kept. The large point is the planned weight, and the plan's alpha and power are dotted.",
    )
    return alt.hconcat(panel("alpha", "Type I error", plan.alpha), power).properties(title=title)


def draw_conditional_power(run: Monitoring) -> theme.Chart:
    """A running trial's conditional power against the true VE."""
    continuation, plan = run.continuation, run.design.plan
    assert continuation is not None
    grid = _ve_grid([plan])
    horizontal = _ve_axis(grid, plan)
    curve = theme.chart({"ve": grid, "power": continuation.powers_at(grid)}).mark_line(color=theme.BLUE)
    plot = curve.encode(horizontal, theme.probability_axis("power", "Conditional power")) + _hypothesis_marks(
        plan, horizontal
    )
    title = f"Conditional power after {versus(continuation.vaccine, continuation.control)}"
    subtitle = f"Over the analyses still planned, {continuation.assumes}"
    return theme.framed(plot, title, subtitle, height=theme.HEIGHT - 60)


def draw_sawtooth(design: Design) -> theme.Chart:
    """Power, or the assurance that the plan asks for, at the totals around a solved one."""
    assert design.sawtooth is not None
    near, (figure, goal) = design.sawtooth.data, design.plan.sized_for
    kinds = [f"Meets the plan's alpha and {figure}", "Does not"]
    base = theme.chart({"cases": near["cases"], "power": near[figure], "kind": np.where(near["meets"], *kinds)})
    horizontal = alt.X(
        "cases:Q", title=design.sawtooth.columns[0].heading, axis=alt.Axis(tickMinStep=1, format=",d")
    ).scale(zero=False, nice=False, padding=15)
    vertical = alt.Y("power:Q", title=figure.capitalize(), axis=theme.percent_axis(tickCount=6)).scale(
        zero=False, padding=15
    )
    plot = alt.layer(
        theme.reference_lines({"power": [goal]}).encode(vertical),
        base.mark_line(color=theme.GREY, strokeWidth=1).encode(horizontal, vertical),
        base.mark_point(filled=True, opacity=1, size=80).encode(
            horizontal,
            vertical,
            alt.Color("kind:N", title=None).scale(domain=kinds, range=[theme.BLUE, theme.VERMILION]),
            alt.Shape("kind:N", title=None).scale(domain=kinds, range=["circle", "cross"]),
        ),
    )
    return theme.framed(
        plot,
        f"{figure.capitalize()} by total number of cases",
        f"{design.total:,} is the smallest total that reaches {stated(goal)} (dotted)",
        height=theme.HEIGHT - 60,
    )


def draw_stopping(design: Design) -> theme.Chart:
    """Where the trial stops, and why, at each true VE."""
    characteristics, cases = design.characteristics, design.bounds.cases
    starts = np.unique(np.linspace(0, cases.size, min(cases.size, _MOST_BARS), endpoint=False).astype(int))
    ends = cases[np.append(starts[1:], cases.size) - 1]
    panels = theme.evenly(characteristics.ve.size, _MOST_PANELS)
    effect = design.plan.effect
    names = [f"True {effect.noun} {effect.stated(ve)}" for ve in characteristics.ve[panels]]
    sides = {characteristics.outcome_name(side): getattr(characteristics, side) for side in characteristics.outcomes}
    chances = np.stack([np.add.reduceat(side[panels], starts, axis=1) for side in sides.values()])
    outcome, panel, look = np.indices(chances.shape).reshape(3, -1)
    rows = {
        "outcome": np.array(list(sides))[outcome],
        "ve": np.array(names)[panel],
        "cases": ends[look],
        "chance": chances.ravel(),
    }
    grouped = ends.size < cases.size
    counted = "Cases" if design.bounds.count == "all" else "Control cases"
    bars = (
        theme.chart(rows)
        .mark_bar()
        .encode(
            alt.X(
                "cases:O",
                title=f"{counted}, up to" if grouped else f"{counted} at the analysis",
                axis=alt.Axis(labelAngle=-90 if ends.size > 6 else 0),
            ),
            alt.Y("chance:Q", title="Probability", axis=theme.percent_axis(tickCount=4, grid=True)),
            alt.Color("outcome:N", title=None).scale(
                domain=list(sides), range=[theme.BLUE, theme.ORANGE, theme.PURPLE]
            ),
        )
    )
    panel_chart = bars.properties(width=175, height=120).facet(alt.Facet("ve:N", sort=names, title=None), columns=3)
    return panel_chart.properties(title=theme.title("Probability of ending at each analysis", _OBEYED))


def draw_control_share(calendar: TrialCalendar) -> theme.Chart:
    """The participants that a trial of several vaccine arms needs, against the control's share of them."""
    allocation = calendar.allocation
    assert allocation is not None
    shares, best = [*allocation.shares, allocation.planned], allocation.best
    across = alt.X("share:Q", title="The control's share of the participants", axis=theme.percent_axis(tickCount=8))
    upward = alt.Y("participants:Q", title="Sample size", axis=alt.Axis(grid=True, tickCount=6))

    def points(rows: list[tuple[float, float, str]]) -> theme.Chart:
        columns = dict(zip(("share", "participants", "label"), zip(*rows, strict=True), strict=True))
        return theme.chart(columns).encode(across.scale(zero=False, nice=False, padding=24), upward)

    curve = points([(share.control_share, share.participants, "") for share in shares])
    fewest = points([(best.control_share, best.participants, f"{whole(best.participants)} at {blocks(best.ratio)}")])
    ends = [pick(share.control_share for share in shares) for pick in (min, max)]
    label = f"Separate trials need {whole(allocation.separate)} at 1 : 1"
    plot = alt.layer(
        curve.mark_line(color=theme.BLUE, point={"color": theme.BLUE}),
        points([(end, allocation.separate, "") for end in ends]).mark_line(color=theme.GREY, strokeDash=theme.DASHED),
        points([(sum(ends) / 2, allocation.separate, label)]).mark_text(dy=-9, color=theme.GREY).encode(text="label:N"),
        fewest.mark_circle(size=110, color=theme.VERMILION, opacity=1),
        fewest.mark_text(dy=18, color=theme.VERMILION).encode(text="label:N"),
    )
    return theme.framed(
        plot,
        f"The sample size is smallest with {percent(best.control_share)} as controls",
        "Every point has the same power and date. Ratios are one vaccine arm to the control",
    )
