"""Which endpoints a cut tests: those that have reached a planned analysis, and those that are analysed with them.

The principle of `monitoring.early_stops` holds here too, with one difference. A table cannot say whether a row was
marked final before or after a crossing at that same cut, so there the crossing counts. `run` is told before the cut is
analysed, so here only the crossings of earlier cuts do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from casesplit.core.errors import InputError, option
from casesplit.core.rounding import listing
from casesplit.datacut import history
from casesplit.datacut.derive import Derivation
from casesplit.datacut.record import Cut
from casesplit.designs.trial_design import TrialDesign
from casesplit.monitoring import conditions
from casesplit.monitoring.early_stops import is_due, is_planned_final
from casesplit.monitoring.observed_schedule import observed_schedule
from casesplit.plan.plan import Plan


def with_tests_chosen(design: TrialDesign, earlier: Sequence[Cut], cut: Cut) -> Cut:
    """The cut with `looking` and `after_stop` filled in, and with every other endpoint's row marked for safety only."""
    plan, cuts = design.plan, [*earlier, cut]
    due = [name for name in _leaders(plan) if _is_due(design, cuts, name)]
    if cut.kind == "final":
        asked = _leaders(plan)
    elif cut.kind == "look":
        asked = [name for name in _leaders(plan) if name in cut.named] if cut.named else due
    else:
        asked = []

    tested, after_stop = [], []
    for name in asked:
        is_unplanned = name not in due or (cut.kind == "final" and not _is_planned_final(design, cuts, name))
        if is_unplanned and _family_met_a_stopping_boundary(plan, earlier, name):
            after_stop.append(name)
        if name in due or name not in after_stop:
            tested.append(name)

    looking, endpoints = analysed_together(plan, tested), {}
    for name, at_cut in cut.endpoints.items():
        counts = at_cut.counts and at_cut.counts.model_copy(update={"safety_only": name not in looking})
        endpoints[name] = at_cut.model_copy(update={"counts": counts})
    chosen = {"looking": looking, "after_stop": analysed_together(plan, after_stop), "endpoints": endpoints}
    cut = cut.model_copy(update=chosen)
    return cut.model_copy(update={"unfitted": _analyses_not_fitted(design, [*earlier, cut], tested)})


def _analyses_not_fitted(design: TrialDesign, cuts: Sequence[Cut], names: Sequence[str]) -> dict[str, str]:
    """Of these endpoints, those whose model failed at the last cut, each with the analysis that it would have had.

    Whether a model can be fitted depends on the arms, so the schedule must go on as if it had been.
    """
    failed = [name for name in names if (counts := cuts[-1].endpoints[name].counts) and not counts.conditions_met]
    if not failed:
        return {}
    tables = {name: looks for name in design.designs if (looks := history.looks_at(cuts, name))}
    tables, analyses = conditions.applied(design.plan, tables), {}
    for name in failed:
        last = tables[name].cases.size - 1
        last_alone = replace(tables[name], conditions_met=None, safety_only=np.arange(last + 1) < last)
        schedule = observed_schedule(design.designs[name], last_alone, recorded=(), ends_at_total=True).schedule
        if schedule.tested[last]:
            analyses[name] = "final" if schedule.final[last] else "interim"
    return analyses


def analysed_together(plan: Plan, names: Sequence[str]) -> list[str]:
    """Those endpoints, with every one that is analysed with any of them, in the plan's order."""
    leader_of = {name: endpoint.keys.follows or name for name, endpoint in plan.endpoints.items()}
    leaders = {leader_of[name] for name in names}
    return [name for name in plan.endpoints if leader_of[name] in leaders]


def _leaders(plan: Plan) -> list[str]:
    """The endpoints that have a schedule of their own."""
    return [name for name, endpoint in plan.endpoints.items() if not endpoint.keys.follows]


def _has_had_final_analysis(cuts: Sequence[Cut], name: str) -> bool:
    for cut in history.cuts_with_rows(cuts, name):
        decided = cut.endpoints[name].decided
        if (decided and history.is_final(decided)) or cut.unfitted.get(name) == "final":
            return True
    return False


def all_analyses_done(plan: Plan, cuts: Sequence[Cut]) -> bool:
    """Whether every endpoint has reached its final analysis. An earlier decision makes no difference to that."""
    return bool(plan.endpoints) and all(_has_had_final_analysis(cuts, name) for name in _leaders(plan))


def _is_due(design: TrialDesign, cuts: Sequence[Cut], name: str) -> bool:
    """Whether an endpoint is due at the last of `cuts`. One that has been decided keeps to its schedule."""
    looks = history.looks_at(cuts, name)
    if looks is None or cuts[-1].endpoints[name].counts is None or _has_had_final_analysis(cuts[:-1], name):
        return False
    tested = np.array([_took_its_turn(cut, name) for cut in history.cuts_with_rows(cuts, name)])
    return is_due(design.designs[name], looks, looks.cases.size - 1, tested)


def _took_its_turn(cut: Cut, name: str) -> bool:
    """Whether a row stood for an analysis. One that waited for the plan's conditions did not."""
    counts, decided = cut.endpoints[name].counts, cut.endpoints[name].decided
    if counts is None or decided is None or counts.safety_only:
        return False
    if name in cut.unfitted:
        return True
    return decided.analysis.tested if decided.analysis else decided.success is not None or decided.futility is not None


def _is_planned_final(design: TrialDesign, cuts: Sequence[Cut], name: str) -> bool:
    looks = history.looks_at(cuts, name)
    return looks is not None and is_planned_final(design.designs[name], looks, looks.cases.size - 1)


def _family_met_a_stopping_boundary(plan: Plan, earlier: Sequence[Cut], name: str) -> bool:
    """Whether the record gives a reason to stop early that counts against this endpoint."""
    family = plan.endpoints[name].family
    relatives = [other for other, endpoint in plan.endpoints.items() if endpoint.family == family]
    if analysed_together(plan, [name]) == [name]:
        relatives.remove(name)
    return any(_met_a_stopping_boundary(earlier, other) for other in relatives)


def _met_a_stopping_boundary(cuts: Sequence[Cut], name: str) -> bool:
    """Success or harm before its final analysis, or futility at its latest interim analysis."""
    futile = False
    for cut in history.cuts_with_rows(cuts, name):
        decided = cut.endpoints[name].decided
        if decided is None or history.is_final(decided):
            return False
        if decided.decision in ("success", "harm") or (decided.decision == "futility" and decided.ended):
            return True
        if _took_its_turn(cut, name):
            futile = decided.decision == "futility"
    return futile


def schedule_is_blind(plan: Plan, derivation: Derivation) -> bool:
    """Whether the cases that every endpoint counts are known without the arms, and so which endpoints are due."""
    arms, endpoints = len(derivation.arms.labels), derivation.endpoints.values()
    one_vaccine_arm = len(plan.arms) == 1
    counts_all_cases = all(derived.endpoint.plan.count == "all" for derived in endpoints)
    covers_every_arm = all(len(derived.vaccine) + len(derived.control) == arms for derived in endpoints)
    # A case just after crossing over does not count, and only the controls cross over.
    no_crossover = all("vaccinated" not in derived.endpoint.data for derived in endpoints)
    return one_vaccine_arm and counts_all_cases and covers_every_arm and no_crossover


def nothing_due(design: TrialDesign, cuts: Sequence[Cut]) -> InputError:
    """The question for a cut at which no endpoint has reached a planned analysis."""
    cut, waiting = cuts[-1], [name for name in _leaders(design.plan) if not _has_had_final_analysis(cuts, name)]
    progress = listing([_short_of(design, cuts, name) for name in waiting])
    remedy = (
        f"review safety with {option('safety_only', True)}, or spend alpha early with "
        f"{option('endpoints', waiting[0])}. Nothing was recorded"
    )
    return InputError(f"no endpoint is due for analysis at the cut of {cut.date}: {progress}", remedy, "endpoints")


def _short_of(design: TrialDesign, cuts: Sequence[Cut], name: str) -> str:
    """How far an endpoint is from its next analysis."""
    plan, cut = design.designs[name].plan, cuts[-1]
    reached, planned, noun = len(cut.endpoints[name].cases), design.designs[name].bounds.cases.tolist(), "cases"
    if plan.enrolled:
        reached, planned, noun = cut.participants or 0, list(plan.enrolled), "participants"
    elif plan.analysis_at is not None:
        planned = planned[:-1]
    if ahead := [count for count in planned if count > reached]:
        return f"{name} has {reached:,} of the {ahead[0]:,} {noun} for its next analysis"
    return f"{name} has its final analysis at month {plan.analysis_month:g}"
