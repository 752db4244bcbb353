"""Charts of simulated trials: when their analyses come, how each endpoint ends, and a grid of scenarios."""

from dataclasses import astuple
from typing import Any

import altair as alt
import numpy as np

from casesplit.accrual import wording
from casesplit.accrual.population import StudyPopulation
from casesplit.accrual.ranges import Range
from casesplit.calendar.grid.grid import SETTING_COLUMNS, ScenarioGrid
from casesplit.calendar.simulate.endpoint_simulation import Simulation, timeline
from casesplit.calendar.simulate.trial_simulation import ENDINGS, TrialSimulation
from casesplit.charts import theme
from casesplit.core.arrays import Floats, floats
from casesplit.core.errors import InputError
from casesplit.core.rounding import counted, percent
from casesplit.core.table import printable

_COLOURS = dict(zip(ENDINGS, [theme.BLUE, theme.ORANGE, "#BBBBBB", theme.PURPLE, theme.SKY], strict=True))
MOST_PANELS = 24
_WIDTH, _HEIGHT = 300, 190
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right"]


def draw_calendar(simulation: Simulation) -> theme.Chart:
    """The time of each analysis and of the decision, with 80% and 95% ranges."""
    events = timeline(simulation)
    months, missed = zip(*events.values(), strict=True)
    ranges = _date_ranges(list(events), floats([astuple(month) for month in months]), list(missed), simulation.people)
    return ranges.properties(
        title=theme.title(
            "Expected time of each analysis",
            f"{counted(simulation.people.participants or 0, 'participant')}, with "
            f"{wording.true_ve(simulation.people, simulation.design.plan.effect)}",
            "Medians, with 80% (thick) and 95% (thin) ranges",
        ),
    )


def _date_ranges(events: list[str], months: Floats, missed: list[float], people: StudyPopulation) -> theme.Chart:
    """A row for each event, with the last set apart. `months` has the five quantiles of a `Range` for each.

    `missed` is the chance that each event never comes.
    """
    start = people.start_date
    finite = np.isfinite(months)
    last_month = 1.08 * (months[finite].max() if finite.any() else min(people.horizon, 24))
    places = theme.time_positions(np.where(finite, months, last_month), start)
    at, known = Range(*places.T), Range(*finite.T)
    columns = at.columns("at") | {
        "event": events,
        "at_median": np.where(known.median, at.median, np.nan),
        "arrow": np.where(known.upper, np.nan, at.upper),
        "missed": [f"{percent(share)} not reached" if share >= 0.0005 else "" for share in missed],
        "colour": [theme.BLUE] * (len(events) - 1) + [theme.VERMILION],
    }
    base = theme.chart(columns).encode(
        alt.Y("event:N", sort=events, title=None, axis=alt.Axis(ticks=False, domain=False, labelPadding=10))
    )
    coloured = base.encode(alt.Color("colour:N", scale=None))
    return alt.layer(
        coloured.mark_rule(strokeWidth=1.5).encode(theme.time_axis("at_lower", last_month, start), x2="at_upper:Q"),
        coloured.mark_rule(strokeWidth=7).encode(theme.time_axis("at_lower_80", last_month, start), x2="at_upper_80:Q"),
        coloured.mark_point(size=80, fill="white", opacity=1).encode(theme.time_axis("at_median", last_month, start)),
        coloured.mark_point(shape="triangle-right", filled=True, size=110, opacity=1).encode(
            theme.time_axis("arrow", last_month, start)
        ),
        base.mark_text(align="left", dx=12, color=theme.GREY).encode(text="missed:N", x=alt.value(theme.WIDTH)),
    ).properties(width=theme.WIDTH, height=34 * len(events))


def draw_trial_calendar(simulation: TrialSimulation) -> theme.Chart:
    """When each endpoint of a simulated whole trial is decided, and when the trial ends."""
    counts, scenario = simulation.tally, simulation.scenario
    events = [*(event.settled for event in counts.endpoints.values()), counts.end]
    months, missed = floats([event.months for event in events]), [1 - event.reached for event in events]
    people = scenario.people(next(iter(counts.endpoints)))
    return _date_ranges([*counts.endpoints, "End of the trial"], months, missed, people).properties(
        title=theme.title(
            "When each endpoint is decided",
            f"{counted(scenario.participants or 0, 'participant')}. Medians, with 80% (thick) and 95% (thin) ranges",
        )
    )


def draw_claims(simulation: TrialSimulation) -> theme.Chart:
    """How each endpoint of a simulated whole trial ends."""
    names = list(simulation.claims)
    chances = np.nan_to_num([endpoint.endings for endpoint in simulation.tally.endpoints.values()])
    endings = [ending for ending in ENDINGS if chances[:, ending].any()]
    ends = chances[:, endings].cumsum(axis=1)
    bars = {
        "endpoint": np.repeat(names, len(endings)),
        "ending": [ENDINGS[ending] for ending in endings] * len(names),
        "from": (ends - chances[:, endings]).ravel(),
        "to": ends.ravel(),
    }
    claims = ["no rate given" if np.isnan(p) else f"{percent(p)} rejected" for p in simulation.claims.values()]
    labels = {"endpoint": names, "label": claims}
    overall = counted(simulation.trials, "simulated trial")
    if not np.isnan(simulation.all_claims):
        some, every = percent(simulation.any_claim), percent(simulation.all_claims)
        overall = f"At least one null hypothesis is rejected in {some} of {overall}, and all in {every}"
    vertical = alt.Y("endpoint:N", sort=None, title=None, axis=alt.Axis(ticks=False, domain=False, labelPadding=10))
    colour = alt.Color("ending:N", title=None).scale(
        domain=[ENDINGS[ending] for ending in endings], range=[_COLOURS[ending] for ending in endings]
    )
    share = alt.X("from:Q", title="Percentage of trials", axis=theme.percent_axis(tickCount=5))
    share = share.scale(domain=[0, 1], nice=False)
    plot = alt.layer(
        theme.chart(bars).mark_bar(size=20).encode(share, vertical, colour, x2="to:Q"),
        theme.chart(labels).mark_text(align="left", dx=8).encode(vertical, x=alt.value(theme.WIDTH), text="label:N"),
    )
    return theme.framed(plot, "Probability of each outcome, by endpoint", overall, height=32 * len(names))


def _swept_settings(grid: ScenarioGrid) -> list[str]:
    """The settings to show, from that with most values. One that differs only between plans goes by the plan's name."""
    plans = grid.column("plan")

    def varies_within_a_plan(key: str) -> bool:
        return len(set(zip(plans, grid.column(key), strict=True))) > len(set(plans))

    swept = [key for key in grid.swept if key == "plan" or varies_within_a_plan(key)]
    return sorted(swept, key=lambda key: -len(set(grid.column(key))))


def draw_grid(grid: ScenarioGrid) -> theme.Chart:
    """Each scenario's power and month of decision.

    One swept setting runs across, a numeric one if there is any. The next gives the lines, and the rest rows of panels.
    """
    swept = _swept_settings(grid)
    numeric = [key for key in swept if key != "plan" and None not in grid.column(key)]
    across = (numeric or swept or ["plan"])[0]
    others = [key for key in swept if key != across]
    by_line = [key for key in others if len(set(grid.column(key))) <= len(theme.PALETTE)][:1]
    lines = _labels(grid, by_line)
    panels = _labels(grid, [key for key in others if key not in by_line])
    if len(set(panels)) > MOST_PANELS:
        raise InputError(
            f"the chart would need {len(set(panels)):,} rows of panels, and the limit is {MOST_PANELS}; "
            "give fewer values, or save the table instead"
        )

    values = grid.column(across) if numeric else [SETTING_COLUMNS[across].show(v) for v in grid.column(across)]
    ticks, names = list(dict.fromkeys(values)), list(dict.fromkeys(lines))
    axis: dict[str, Any] = {"values": ticks, "labelOverlap": True} if len(ticks) <= 8 else {}
    axis |= {"format": ".4~%" if across == "ve" else ",.4~r"} if numeric else {"labelAngle": 0}
    horizontal = alt.X("x:Q" if numeric else "x:N", title=SETTING_COLUMNS[across].heading)
    horizontal = horizontal.axis(**axis).scale(
        alt.Scale(zero=False, nice=False, padding=14) if numeric else alt.Scale()
    )
    legend = alt.Legend(title=None, columns=3) if by_line else None
    colour = alt.Color("line:N", legend=legend).scale(domain=names)
    shape = alt.Shape("line:N", legend=legend).scale(domain=names, range=_SHAPES)

    months = np.array([grid.column(f"decision_month_{key}") for key in ("lower", "median", "upper")])
    lower, median, upper = months
    top = 1.05 * months.max(where=np.isfinite(months), initial=1e-3)
    if numeric:
        # Lines stand a little apart, so that none hides another.
        nudge = float(np.ptp(np.array(values))) * min(0.02, 0.3 / len(ticks) / len(names))
        shifts = [nudge * (names.index(line) - (len(names) - 1) / 2) for line in lines]
        values = (np.array(values) + shifts).tolist()
    columns = {"x": values, "line": lines, "success": grid.column("success"), "month": median}
    columns |= {"lower": np.minimum(lower, top), "upper": np.minimum(upper, top)}
    success = alt.Y("success:Q", title=grid.success_heading, axis=theme.percent_axis(grid=True, tickCount=5))
    month = alt.Y("month:Q", title="Month of the decision", axis=alt.Axis(grid=True, tickCount=5))
    month = month.scale(domain=[0, top], nice=False)

    rows = []
    for panel in dict.fromkeys(panels):
        kept = {
            key: [v for v, label in zip(values_of_key, panels, strict=True) if label == panel]
            for key, values_of_key in columns.items()
        }
        base = theme.chart(kept).encode(horizontal, colour)
        if by_line and not numeric:
            base = base.encode(alt.XOffset("line:N").scale(domain=names))
        pair = [
            _series(base, success.scale(domain=[0, 1]), shape, bool(numeric)),
            _series(base, month, shape, bool(numeric))
            + base.mark_rule(opacity=0.6).encode(alt.Y("lower:Q", title="Month of the decision"), y2="upper:Q"),
        ]
        heading = alt.Title(printable(panel), fontSize=12, offset=6) if panel else alt.Undefined
        rows.append(alt.hconcat(*pair, spacing=30, title=heading))
    return alt.vconcat(*rows, spacing=24).properties(
        title=theme.title(
            grid.title,
            f"{counted(grid.trials, 'simulated trial')} each. Months are medians with 95% ranges"
            + ("" if np.isfinite(months).all() else "; a range that reaches the top has no upper limit"),
        )
    )


def _series(base: theme.Chart, vertical: Any, shape: Any, joined: bool) -> theme.Chart:
    points = base.mark_point(filled=True, size=45, opacity=1).encode(vertical, shape)
    lines = [base.mark_line(strokeWidth=1.5).encode(vertical)] if joined else []
    return alt.layer(*lines, points).properties(width=_WIDTH, height=_HEIGHT)


def _labels(grid: ScenarioGrid, keys: list[str]) -> list[str]:
    return [
        "; ".join(f"{SETTING_COLUMNS[key].heading}: {SETTING_COLUMNS[key].show(row[key])}" for key in keys)
        for row in grid.scenarios
    ]
