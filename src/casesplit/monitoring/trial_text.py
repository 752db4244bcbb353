"""A whole trial's decisions, in words and tables."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from casesplit.accrual.wording import counted_case
from casesplit.core.effect_scale import EFFICACY, RISK_RATIO, effect_column
from casesplit.core.prose import analyses_numbered, capitalised, joined
from casesplit.core.rounding import ABSENT, listing, p_value, percent, versus, whole
from casesplit.core.table import Column, Table
from casesplit.designs.design_tables import nominal, split_at
from casesplit.designs.design_text import null_hypothesis
from casesplit.inference.primary import Estimate
from casesplit.monitoring import monitor_notes, monitor_text
from casesplit.monitoring.early_stops import is_planned_final
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.graphical_test import GraphicalTest
from casesplit.monitoring.monitor_tables import decision_in_words, power
from casesplit.monitoring.monitor_text import estimate_in_words, split_at_row
from casesplit.sequential.bounds import Counted


def conclusion(test: GraphicalTest, *, stopped: str = "", boundaries: bool = True) -> list[str]:
    """In paragraphs. The first has any harm, what the plan calls for and how the trial ended; each endpoint's follows.

    `stopped` is the sentence that says why the trial was stopped, if it was. `boundaries` says whether each endpoint's
    paragraph gives its boundaries and p-value.
    """
    runs = {name: run for name, decision in test.decisions.items() if (run := decision.monitoring)}
    harm = [monitor_text.harm_crossed(run, _for(test, [name])) for name, run in runs.items()]
    lead = joined(*harm, _calls_for(test, bool(stopped)), stopped, _ended_early(test), _after_stop(test))
    endpoints = [
        joined(_standing(name, test, stopped=bool(stopped), boundaries=boundaries), _follow_up(name, test))
        for name, decision in test.decisions.items()
        if decision.decision != "not tested"
    ]
    return [lead, *filter(None, endpoints)]


def _for(test: GraphicalTest, names: list[str]) -> str:
    return f" for {listing(list(map(test.label, names)))}" if test.names_endpoints else ""


def _boundary(test: GraphicalTest, names: list[str]) -> str:
    """What to call these endpoints' boundaries. A harm's word also fits an efficacy endpoint's, but not the reverse."""
    has_harm = any(test.entries[name].design.plan.effect.reversed for name in names)
    return (RISK_RATIO if has_harm else EFFICACY).boundary


def _named(test: GraphicalTest, decision: str) -> list[str]:
    return [name for name, endpoint in test.decisions.items() if endpoint.decision == decision]


def _calls_for(test: GraphicalTest, stopped: bool) -> str:
    """Which boundaries are crossed, which null hypotheses are rejected, and whether the trial continues."""
    harm = any(decision.harm for decision in test.decisions.values())
    is_over = stopped or harm or all(entry.closed for entry in test.entries.values())
    if len(test.names) == 1:
        (decision,), (entry,) = test.decisions.values(), test.entries.values()
        run = decision.monitoring
        if run and run.decision == decision.decision and (run.ended or not is_over):
            return monitor_text.calls_for(run, _for(test, test.names), stopped=stopped)
        if is_over and decision.decision != "success":
            return f"The trial ends without rejecting {null_hypothesis(entry.design.plan)}{_for(test, test.names)}."
    sentences = list(_crossings(test, is_over))
    continuing = [] if is_over else [name for name in _named(test, "continue") if not test.decisions[name].waiting]
    yet = " yet" if continuing else ""
    if continuing and not sentences:
        runs = filter(None, (test.decisions[name].monitoring for name in continuing))
        if any(run.observed.unmet_conditions[run.deciding_look] or monitor_text.unmet_criteria(run) for run in runs):
            sentences.append(monitor_text.CONDITIONS_NOT_MET)
        else:
            sentences.append(monitor_text.CONTINUE)
    else:
        if not _named(test, "success"):
            sentences.append(f"No null hypothesis is rejected{yet}.")
        if continuing:
            sentences.append(f"The plan calls for testing to continue{_for(test, continuing)}.")
        elif not is_over and test.ended and _ends_before_final(test):
            sentences.append("No hypothesis remains to be tested, so the plan calls for the trial to stop.")
    if untested := [name for name in _named(test, "not tested") if not test.decisions[name].alpha]:
        are, them = ("is", "it") if len(untested) == 1 else ("are", "them")
        subject = listing([test.heading(untested[0]), *map(test.label, untested[1:])])
        sentences.append(f"{subject} {are} not{yet} tested, since no alpha has been recycled to {them}.")
    return joined(*sentences)


def _ends_before_final(test: GraphicalTest) -> bool:
    """Whether an endpoint that was tested has not reached its final analysis."""
    runs = (decision.monitoring for decision in test.decisions.values() if decision.decision != "not tested")
    return any(run.tested < len(run.bounds) for run in runs if run)


def _crossings(test: GraphicalTest, is_over: bool) -> Iterator[str]:
    """A sentence for each kind of efficacy or futility boundary that endpoints with alpha have crossed or missed."""
    if rejected := _named(test, "success"):
        plan = test.entries[rejected[0]].design.plan
        null = f"{null_hypothesis(plan)} is" if len(rejected) == 1 else "their null hypotheses are"
        yield f"The {_boundary(test, rejected)} is crossed{_for(test, rejected)}, so {null} rejected."
    outcomes: dict[str, list[str]] = {}
    for name, decision in test.decisions.items():
        if (run := decision.monitoring) is None or decision.decision not in ("continue", "futility"):
            continue
        crossed = f"The {run.design.plan.effect.boundary} is crossed"
        if run.decision == "success" and test.names.index(name) in test.graph.co_primary:
            outcome = crossed + "{}, but not for every co-primary endpoint."
        elif run.decision == "success":
            outcome = crossed + "{}, but not at every alpha that could be recycled to it."
        elif run.decided_at_final:
            outcome = "The final analysis does not reject the null hypothesis{}."
        elif run.decision == "futility" and run.design.binding:
            outcome = "The binding futility boundary is crossed{}, so that test must stop."
        elif run.decision == "futility":
            outcome = "The non-binding futility boundary is crossed{}"
            outcome += "." if is_over else ", so the DSMB may recommend stopping."
        else:
            continue
        outcomes.setdefault(outcome, []).append(name)
    yield from (outcome.format(_for(test, names)) for outcome, names in outcomes.items())


def _ended_early(test: GraphicalTest) -> str:
    shortfalls = list(_shortfalls(test))
    return f"The trial was ended early, with {listing(shortfalls)}." if shortfalls else ""


def _shortfalls(test: GraphicalTest) -> Iterator[str]:
    """For each endpoint that was short of its plan when the trial was said to end, how far short."""
    for name, entry in test.entries.items():
        run = test.decisions[name].monitoring
        if run is None or entry.follows:
            continue
        marked = np.flatnonzero(run.looks.marked_final[: run.tested])
        row = int(marked[0]) if marked.size else run.tested - 1
        if not (marked.size or (entry.after_stop and entry.closed)) or is_planned_final(entry.design, run.looks, row):
            continue
        plan = entry.design.plan
        reached, planned = int(run.looks.counted(plan.count)[row]), entry.design.total
        noun = f"{counted_case(plan.count)}s"
        if plan.enrolled and run.looks.enrolled is not None:
            reached, planned, noun = int(run.looks.enrolled[row]), plan.enrolled[-1], "participants"
        fraction = percent(reached / planned, 0)
        yield f"{reached:,} of the {planned:,} {noun} planned{_for(test, [name])} ({fraction} information)"


def _after_stop(test: GraphicalTest) -> str:
    names = [name for name, entry in test.entries.items() if entry.after_stop and test.decisions[name].look is None]
    if not names:
        return ""
    return (
        "A stopping boundary had been crossed early. An analysis that occurs only because of that would inflate the "
        f"type I error, so {listing(list(map(test.label, names)))} could be tested only at a planned analysis, with "
        "that analysis's alpha."
    )


def _standing(name: str, test: GraphicalTest, *, stopped: bool, boundaries: bool) -> str:
    """The evidence on an endpoint that holds alpha, and anything else that explains its decision."""
    decision, whose = test.decisions[name], f"for {test.label(name)}, " if test.names_endpoints else ""
    if (run := decision.monitoring) is None:
        return capitalised(f"{whose}no analysis has been performed.")
    row, leader = decision.deciding_row, test.entries[name].follows
    if decision.decision == "harm":
        signal = decision.harm
        if signal and (signal.vaccine, signal.control) == (run.looks.vaccine[row], run.looks.control[row]):
            return ""  # the first paragraph has given this split
        return capitalised(f"{whose}at analysis {row + 1}, the endpoint's cases split {split_at_row(run, row)}.")
    if decision.decision != "success" and (stopped or test.entries[name].closed) and not run.ended:
        crossed = "the futility boundary" if run.as_recorded()[row].decision == "futility" else "no stopping boundary"
        last = f"{whose}the last analysis crossed {crossed}, and the cases split {split_at_row(run, row)}."
        return joined(capitalised(last), _estimate(decision.estimate, run, row))
    evidence = monitor_text.evidence(
        run, boundaries=boundaries, whose=whose, leader=test.label(leader) if leader else ""
    )
    if decision.decision == "success":
        return evidence
    if run.decision == "success" and test.names.index(name) in test.graph.co_primary:
        return f"{evidence} Its null hypothesis is rejected only when every co-primary endpoint crosses its boundary."
    if run.decision == "success":
        return (
            f"{evidence} It crosses its boundary at an alpha of {nominal(decision.alpha)}, but not at a larger alpha "
            "that could be recycled to it, so its null hypothesis is not rejected."
        )
    if decision.waiting and not stopped:
        return f"{evidence} Its null hypothesis may still be rejected if more alpha is recycled to it."
    # An endpoint that is analysed with another has no fixed number of cases to come.
    if run.continuation and run.schedule.tested[run.deciding_look] and run.observed.ends_at_total:
        target = run.design.plan.effect.of(run.design.plan.target_ve)
        return f"{evidence} Conditional power at {target} is {power(run.conditional_power)}."
    return evidence


def _estimate(recorded: Mapping[str, Any] | None, run: Monitoring, row: int, *, tested: bool = True) -> str:
    """An estimate as a record keeps it, with None for what is infinite."""
    if not recorded:
        return ""
    values: list[Any] = [-np.inf if recorded[key.name] is None else recorded[key.name] for key in fields(Estimate)]
    return estimate_in_words(Estimate(*values), run, row, tested=tested)


def _follow_up(name: str, test: GraphicalTest) -> str:
    if (latest := test.follow_up(name)) is None or (run := test.decisions[name].monitoring) is None:
        return ""
    when = f" to {run.looks.dates[-1]}" if test.dated and run.looks.dates is not None else ""
    counts = f"In a descriptive update{when}, the cases{_for(test, [name])} split {split_at_row(run, -1)}."
    return joined(counts, _estimate(latest, run, -1, tested=False))


def notes(test: GraphicalTest) -> Iterator[str]:
    """Each endpoint's notes. One that all of them share is given once, with no names."""
    about: dict[str, list[str]] = {}
    for name in test.names:
        for note in _notes_on(name, test):
            about.setdefault(note, []).append(name)
    for note, names in about.items():
        whose = listing([test.heading(names[0]), *map(test.label, names[1:])])
        yield note if len(names) == len(test.names) else type(note)(f"{whose}: {note}")  # a Detail or Advice stays one


def _notes_on(name: str, test: GraphicalTest) -> Iterator[str]:
    decision, entry = test.decisions[name], test.entries[name]
    if (run := decision.monitoring) is None:
        return
    yield from filter(None, [monitor_text.assumed_exposure(run), *monitor_notes.notes(run, decision.stopped_at)])
    if not run.design.plan.success.takes_alpha and test.graph.weight_caps[test.names.index(name)] < 1:
        yield "Its rule states fixed boundaries, which do not change when more alpha is recycled to it."
    if decision.decision == "not tested" and not decision.alpha:
        yield "The boundaries shown are those that would apply once alpha is recycled to it."
    if decision.look and decision.rows[decision.look - 1]["decision"] != "success":
        yield (
            f"Its null hypothesis is rejected on the data of analysis {decision.look}, with alpha that was recycled to "
            "it later. That row of its table keeps the decision that was recorded at the time."
        )
    barred = [row for row in entry.withdrawn if row < run.tested and run.successes[row]]
    if barred and decision.look is None:
        yield (
            f"The null hypothesis cannot be rejected at {analyses_numbered(barred)}, since cases that were counted "
            "there have been withdrawn."
        )


def _efficacy_boundary(bound: int | None, cases: int, count: Counted, level: float | None) -> str:
    """The split at the efficacy boundary or, where the split does not decide, the nominal level."""
    return f"p < {nominal(level)}" if level and level > 0 else split_at(bound, cases, count)


def _was_tested(run: Monitoring | None) -> bool:
    """Whether any analysis so far had a nominal alpha."""
    return run is not None and bool((run.nominal_alphas[: run.tested] > 0).any())


def has_adjusted_p_values(test: GraphicalTest) -> bool:
    """Whether they are shown. That of a lone endpoint only repeats its repeated p-value."""
    return len(test.names) > 1 and any(_was_tested(decision.monitoring) for decision in test.decisions.values())


def standing(test: GraphicalTest) -> Table:
    """A row for each endpoint, at its deciding analysis."""
    decisions = test.decisions.values()
    plans = [entry.design.plan for entry in test.entries.values()]
    rows = [decision.rows[decision.deciding_row] if decision.monitoring else {} for decision in decisions]
    keys = ("look", "cases", "vaccine_cases", "control_cases", "success")
    data: dict[str, Any] = {
        "endpoint": test.names,
        **{key: [row.get(key) for row in rows] for key in keys},
        "ve": [decision.estimate["ve"] if decision.estimate else None for decision in decisions],
        "counted": [
            row.get("cases" if plan.count == "all" else "control_cases") for row, plan in zip(rows, plans, strict=True)
        ],
        "level_needed": [
            row["nominal_alpha"] if decision.monitoring and not decision.monitoring.split_decides else None
            for decision, row in zip(decisions, rows, strict=True)
        ],
        "scale": [plan.scale for plan in plans],
        "count": [plan.count for plan in plans],
        "alpha": [decision.monitoring.alpha if decision.monitoring else None for decision in decisions],
        "alpha_held": [decision.alpha for decision in decisions],
        "adjusted_p_value": [decision.adjusted_p_value for decision in decisions],
        "decision": [decision.decision for decision in decisions],
    }

    def outcome(name: str, coded: str) -> str:
        endpoint = test.decisions[name]
        at_boundary = endpoint.monitoring and endpoint.monitoring.futile[endpoint.deciding_row]
        if coded == "continue" and endpoint.ended:  # the trial was stopped short of any boundary
            coded = "futility"
        return decision_in_words(coded, is_final=endpoint.ended and not at_boundary)

    def one_sided_p_value(name: str, level_needed: float | None) -> str:
        endpoint = test.decisions[name]
        return p_value(endpoint.estimate["p_value"] if endpoint.estimate and (level_needed or 0) > 0 else None)

    def adjusted_p_value(name: str, adjusted: float) -> str:
        if not (has_adjusted_p_values(test) and _was_tested(test.decisions[name].monitoring)):
            return ABSENT
        return "1" if adjusted == 1 else p_value(adjusted)

    boundary = capitalised(_boundary(test, test.names))
    columns = [
        Column("Endpoint", "endpoint", test.heading, text=True),
        Column("Analysis", "look", whole),
        Column("Split", ("vaccine_cases", "control_cases"), versus),
        effect_column("", "ve", data["scale"], chosen=False),
        Column("One-sided p-value", ("endpoint", "level_needed"), one_sided_p_value),
        Column(boundary, ("success", "counted", "count", "level_needed"), _efficacy_boundary),
        Column("Total alpha", "alpha_held", lambda alpha: nominal(alpha) if alpha else "0"),
        Column("Adjusted p-value", ("endpoint", "adjusted_p_value"), adjusted_p_value),
        Column("Decision", ("endpoint", "decision"), outcome, text=True),
    ]
    return Table("Decision on each endpoint", data, columns).without_empty_columns()
