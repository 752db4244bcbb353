"""A whole trial's design, in words and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from casesplit.core.arrays import evenly_spaced
from casesplit.core.content import Advice, Detail
from casesplit.core.effect_scale import effect_column
from casesplit.core.prose import joined
from casesplit.core.rounding import counted, error_rate, listing, number, percent, stated, whole
from casesplit.core.table import Column, Table
from casesplit.designs.design_tables import (
    ON_THE_SPLIT,
    boundary_columns,
    boundary_data,
    boundary_footnote,
    boundary_heading,
    nominal,
    split_at,
)
from casesplit.designs.design_text import early_futility_warning, power_in_words, protocol_without_power, schedule
from casesplit.designs.trial_solved import MAX_ALPHAS_SHOWN, SolvedTrial
from casesplit.plan.plan import Plan

_LOOKS_LISTED = 8
_GRAPHICAL = "the graphical procedure of Maurer and Bretz (2013)"
_THINNED = "Where every case has an analysis, every tenth case is shown."


def weight_as_percent(part: float) -> str:
    return f"{number(part * 100)}%"


def passed_on(plan: Plan, name: str) -> dict[str, float]:
    """The share of an endpoint's alpha that goes to each other one when its null hypothesis is rejected."""
    row = plan.graph.transitions[list(plan.endpoints).index(name)]
    return {other: part for other, part in zip(plan.endpoints, row.tolist(), strict=True) if part}


def _where_to(plan: Plan, name: str) -> str:
    """The endpoints to which this one's alpha is recycled, in words, with their shares."""
    return listing(
        [
            other if part == 1 else f"{other} ({weight_as_percent(part)})"
            for other, part in passed_on(plan, name).items()
        ]
    )


def error_controlled(plan: Plan, alpha: float) -> str:
    by_model = any(endpoint.plan.success.test in ("cox", "poisson") for endpoint in plan.endpoints.values())
    limit = f"at most {alpha:.4g}{' by normal theory' if by_model else ''}"
    if len({endpoint.family for endpoint in plan.endpoints.values()}) > 1:
        return f"Each vaccine arm has its own one-sided type I error, of {limit}."
    return f"The overall one-sided type I error is {limit}."


def _last_of_gate(plan: Plan) -> str | None:
    """The last co-primary endpoint, if the graph hands the whole alpha through all of them before any other.

    With look-back, that order is immaterial: it is the usual test of each co-primary endpoint at the full alpha.
    """
    graph = plan.graph
    if not (graph.co_primary and graph.look_back):
        return None
    waiting, weights = set(graph.co_primary), graph.weights
    while waiting:
        node = int(weights.argmax())
        if node not in waiting or min(weights[node], graph.weight_caps[node]) < 1:
            return None
        waiting.remove(node)
        weights = graph.transitions[node]
    return list(plan.endpoints)[node]


def _procedure(weights: np.ndarray, transitions: np.ndarray) -> str:
    """The usual name of the testing procedure that a graph amounts to."""
    size, equal = weights.size, np.allclose(weights, weights[0])
    if not transitions.any():
        return "the Bonferroni procedure" if equal else "a weighted Bonferroni procedure"
    if np.count_nonzero(weights) == 1 and np.isin(transitions, (0, 1)).all():
        return "fixed-sequence (hierarchical) testing"
    if np.allclose(transitions, (1 - np.eye(size)) / (size - 1)) and (equal or size == 2):
        return "the Holm procedure" if equal else "a weighted Holm procedure"
    return _GRAPHICAL


def _strategy_name(plan: Plan) -> str:
    """How multiplicity is controlled, by the name that a reviewer knows; empty if no two endpoints share alpha."""
    if plan.graph.co_primary and not _last_of_gate(plan):
        return _GRAPHICAL
    families = np.array([str(endpoint.family) for endpoint in plan.endpoints.values()])
    names = set()
    for family in set(families):
        members = np.flatnonzero(families == family)
        if members.size > 1:
            names.add(_procedure(plan.graph.weights[members], plan.graph.transitions[np.ix_(members, members)]))
    return _GRAPHICAL if len(names) > 1 else "".join(names)


def _only_co_primary(trial: SolvedTrial) -> bool:
    """Whether the strategy is the plain one in which every endpoint must show efficacy, each at the full alpha."""
    plan = trial.plan
    at_full_alpha = all(design.plan.alpha == plan.alpha for design in trial.designs.values())
    return len(plan.graph.co_primary) == len(plan.endpoints) and at_full_alpha and plan.graph.look_back


def summary(trial: SolvedTrial) -> str:
    """The conclusion: the strategy, the familywise type I error, the first endpoint's power, and any shortfall."""
    plan, designs = trial.plan, trial.designs
    arms = f" in {len(plan.arms)} vaccine arms" if len(plan.arms) > 1 else ""
    controlled = f", with multiplicity controlled by {_strategy_name(plan)}" if _strategy_name(plan) else ""
    co_primary = f" ({listing(plan.sections.co_primary)} are co-primary)" if plan.sections.co_primary else ""
    sentences = [f"The trial has {counted(len(designs), 'endpoint')}{arms}{co_primary}{controlled}."]
    if _only_co_primary(trial):
        sentences = [f"The trial has {len(designs)} co-primary endpoints{arms}, each tested at the full alpha."]
    sentences.append(error_controlled(plan, trial.alpha))
    if exceeding := [name for name, design in designs.items() if design.exceeds_alpha]:
        sentences.append(
            f"That is above the plan's {plan.alpha:g}, because the rule for {listing(exceeding)} exceeds its alpha."
        )
    first, primary = next(iter(designs.items()))
    if first not in trial.without_power:
        analyses = schedule(primary) if primary.plan.analysis_at is None else "its final analysis at a date"
        target = f"{primary.plan.effect.name} is {primary.plan.effect.stated(primary.plan.target_ve)}"
        sentences.append(f"With {analyses}, the power for {first} is {power_in_words(primary)} if {target}.")
    if trial.tightened:
        sentences.append(
            f"The stated rule for {listing(trial.tightened)} would exceed its share of alpha, so it applies only until "
            "that is spent."
        )
    if trial.unmoved:
        sentences.append(f"The boundaries for {listing(trial.unmoved)} are fixed, and cannot use recycled alpha.")
    powered = [name for name in designs if name not in trial.without_power and not plan.endpoints[name].keys.follows]
    short: dict[tuple[str, float], list[str]] = {}
    for name in (name for name in powered if not designs[name].meets_power):
        figure, goal = designs[name].plan.sized_for
        short.setdefault((figure, goal), []).append(f"{name} ({percent(getattr(designs[name], figure))})")
    for (figure, goal), names in short.items():
        sentences.append(f"The {figure} is below the plan's {stated(goal)} for {listing(names)}.")
    return joined(*sentences, *(early_futility_warning(designs[name], name) for name in powered))


def _allocation_of_alpha(plan: Plan) -> Iterator[str]:
    """Sentences on each endpoint's initial alpha, and on where it is recycled."""
    co_primary, last = plan.sections.co_primary, _last_of_gate(plan)
    if last:
        yield (
            f"{listing(co_primary)} are co-primary: each is tested at the full alpha, and their null hypotheses are "
            "rejected only if all cross their boundaries."
        )
        if onward := _where_to(plan, last):
            yield f"The alpha is then recycled to {onward}."
    else:
        if co_primary:
            yield (
                f"{listing(co_primary)} are co-primary: none of their null hypotheses is rejected, and none of their "
                "alpha goes to any other endpoint, until all have crossed their boundaries."
            )
        starts = zip(plan.endpoints, plan.graph.initial_weights.tolist(), strict=True)
        initial_alphas = [f"{plan.alpha_of(part):g} for {name}" for name, part in starts if part]
        yield f"The initial alpha is {listing(initial_alphas)}."
    for name in (name for name in plan.endpoints if _where_to(plan, name)):
        if name not in (co_primary or ()):
            yield f"Once the null hypothesis for {name} is rejected, its alpha is recycled to {_where_to(plan, name)}."
        elif not last:
            yield f"Once {name} has crossed its boundary, its alpha is recycled to {_where_to(plan, name)}."


def _has_several_alphas(trial: SolvedTrial) -> bool:
    """Whether any endpoint may be tested at an alpha other than its planned one."""
    return any(not np.allclose(trial.alphas[name], design.plan.alpha) for name, design in trial.designs.items())


def _testing_strategy(trial: SolvedTrial) -> str:
    """The SAP text of the testing strategy."""
    plan = trial.plan
    if len(plan.endpoints) == 1:
        return ""
    if _only_co_primary(trial):
        return (
            f"The endpoints {listing(list(plan.endpoints))} are co-primary. Efficacy is concluded only if all their "
            f"null hypotheses are rejected, so each is tested at the full one-sided alpha of {plan.alpha:g}."
        )
    if not (name := _strategy_name(plan)):
        return f"Each vaccine arm is tested at its own one-sided alpha of {plan.alpha:g}, with no adjustment."
    scope = (
        "over all the endpoints"
        if plan.sections.share_alpha or len(plan.arms) < 2
        else "over each vaccine arm's endpoints"
    )
    sentences = [f"The familywise one-sided type I error is controlled at {plan.alpha:g} {scope} by {name}."]
    has_interims = any(len(design.bounds) > 1 for design in trial.designs.values())
    if name != _GRAPHICAL and plan.graph.transitions.any() and has_interims:
        sentences.append(f"Its group sequential form follows {_GRAPHICAL}.")
    sentences += _allocation_of_alpha(plan)
    if plan.graph.transitions.any() and has_interims:
        earlier = "its earlier analyses are tested again" if plan.graph.look_back else "they apply only from then on"
        sentences.append(f"When an endpoint receives alpha, its boundaries are recomputed, and {earlier}.")
        if _has_several_alphas(trial):
            sentences.append("It must also cross the boundaries at every larger alpha that it could receive.")
    if trial.unmoved:
        sentences.append(f"The boundaries for {listing(trial.unmoved)} are fixed, so further alpha is recycled unused.")
    if has_interims:
        sentences.append(
            "If the trial stops early, another endpoint is tested only if it has reached a planned analysis, and at "
            "the nominal level of that analysis."
        )
    return " ".join(sentences)


def _arms(plan: Plan) -> Iterator[str]:
    """Sentences on the control that the vaccine arms share, and on when each opens and closes."""
    if len(plan.arms) > 1:
        names = listing([arm.label or arm.name for arm in plan.arms.values()])
        yield f"The arms {names} share a control. Each is compared only with the controls enrolled while it was open."
    for arm in plan.arms.values():
        ends = [(verb, when) for verb, when in (("opens", arm.opens), ("closes", arm.closes)) if when is not None]
        words = [f"{verb} at month {when:g}" if isinstance(when, float) else f"{verb} on {when}" for verb, when in ends]
        if words:
            yield f"Enrolment to {arm.label or arm.name} {listing(words)}."


def paragraphs(trial: SolvedTrial) -> list[str]:
    """The SAP text: the testing strategy and the arms, and then each endpoint. Those with the same rules share one."""
    plan, names_by_rules = trial.plan, dict[tuple[float, str], list[str]]()
    for name, design in trial.designs.items():
        endpoint = plan.endpoints[name]
        rules = protocol_without_power(design) if name in trial.without_power else design.rules_text()
        if leader := endpoint.keys.follows:
            if name not in trial.without_power:
                rules += " These numbers of cases are expected, not fixed."
            rules += f" The analyses take place with those of {leader}, and use its information fraction."
        if name in trial.tightened:
            rules += " The stated rule applies only until that alpha is spent."
        what = f" ({endpoint.label})" if endpoint.label != name else ""
        names_by_rules.setdefault((design.plan.alpha, rules), []).append(f"{name}{what}")
    texts = [joined(_testing_strategy(trial), *_arms(plan))]
    for (alpha, rules), names in names_by_rules.items():
        opening = f"Endpoint {names[0]} is planned at a one-sided alpha of {alpha:g}."
        if len(names) > 1:
            opening = f"Endpoints {listing(names)} each have this design, at a one-sided alpha of {alpha:g}."
        texts.append(f"{opening} {rules}" if len(plan.endpoints) > 1 else rules)
    return list(filter(None, texts))


def notes(trial: SolvedTrial) -> list[str]:
    sentences: list[str] = []
    if len(trial.designs) > 1:
        sentences.append("Each endpoint's power is for its test alone, at the alpha shown.")
        sentences.append(Advice("For the power of each under the whole strategy, simulate the plan."))
    if many := [name for name, alphas in trial.alphas.items() if len(alphas) > MAX_ALPHAS_SHOWN]:
        sentences.append(
            Detail(f"For {listing(many)}, boundaries are given at {MAX_ALPHAS_SHOWN} of the possible alphas.")
        )
    for name in trial.without_power:
        remedy = "give it an incidence.control_rate"
        if leader := trial.plan.endpoints[name].keys.follows:
            remedy = f"give it and {leader} each an incidence.control_rate, or give its expected cases as looks"
        sentences.append(f"No power is stated for {name}, since the plan does not give its incidence.")
        sentences.append(Advice(f"For its power, {remedy}."))
    return sentences


def _looks(cases: list[int]) -> str:
    if len(cases) > _LOOKS_LISTED:
        return f"{len(cases):,} analyses, to {cases[-1]:,}"
    return ", ".join(map(str, cases))


def endpoints_table(trial: SolvedTrial) -> Table:
    """Each endpoint's weight, transitions, hypotheses, analyses and power."""
    plan, designs = trial.plan, trial.designs.values()
    scales = [design.plan.scale for design in designs]
    data: dict[str, Any] = {
        "scale": scales,
        "endpoint": list(trial.designs),
        "weight": plan.graph.weights,
        "passes_to": [_where_to(plan, name) for name in trial.designs],
        "null_ve": [design.plan.null_ve for design in designs],
        "target_ve": [
            None if name in trial.without_power else each.plan.target_ve for name, each in trial.designs.items()
        ],
        "looks": [
            f"with {leader}" if (leader := endpoint.keys.follows) else _looks(design.bounds.cases.tolist())
            for endpoint, design in zip(plan.endpoints.values(), designs, strict=True)
        ],
        "cases": [design.total for design in designs],
        "alpha": [design.plan.alpha for design in designs],
        "power": list(trial.powers.values()),
    }
    if last := _last_of_gate(plan):
        in_gate = np.isin(list(trial.designs), plan.sections.co_primary or ())
        data["weight"] = np.where(in_gate, 1.0, plan.graph.weights)
        data["passes_to"] = [
            _where_to(plan, last if gated else name) for name, gated in zip(trial.designs, in_gate, strict=True)
        ]
    sharing, footnotes = [], []
    if not _only_co_primary(trial):
        sharing.append(Column("Initial weight", "weight", weight_as_percent))
        if plan.graph.transitions.any():
            sharing.append(Column("Recycles alpha to", "passes_to"))
        if last:
            footnotes.append("The co-primary endpoints each have the full alpha, and recycle it only together.")
        if not all(data["weight"]):
            footnotes.append(
                "An endpoint with no initial weight is tested only once alpha is recycled to it. Its planned alpha is "
                "the most that it can receive."
            )
    columns = [
        Column("Endpoint", "endpoint"),
        *sharing,
        effect_column("Null", "null_ve", scales),
        effect_column("Target", "target_ve", scales),
        Column("Cases at each analysis", "looks"),
        Column("Planned alpha", "alpha", nominal),
        Column("Power", "power", percent),
    ]
    return Table("Endpoints and testing strategy", data, columns, footnotes=footnotes)


def planned_boundaries(trial: SolvedTrial) -> Table:
    """Each endpoint's boundaries at the alpha that it is sized for."""
    rows: list[dict[str, Any]] = []
    for name, design in trial.designs.items():
        plan, data = design.plan, boundary_data(design.nominal)
        if plan.clusters:  # the split of cases decides nothing
            data |= {key: [None] * len(design.bounds) for key in ("success", "futility", "success_ve", "futility_ve")}
            data |= design.rows().data
        counts = ", counting control cases" if plan.count == "control" else ""
        if name in trial.without_power and design.by_model and not design.stops_for_futility:
            # Its cases are unknown, and its levels depend only on the information fraction.
            data |= {key: [None] * len(design.bounds) for key in ("cases", "success", "success_ve")}
        elif name in trial.without_power:
            counts += ", with illustrative numbers of cases"
        shared = {"endpoint": f"{name}, at alpha {plan.alpha:.4g}{counts}", "count": plan.count, "scale": plan.scale}
        count = len(design.bounds)
        for look in range(count) if count <= _LOOKS_LISTED else evenly_spaced(count, _LOOKS_LISTED // 2).tolist():
            rows.append(shared | {key: values[look] for key, values in data.items() if key != "enrolled"})
    data = {key: [row[key] for row in rows] for key in rows[0]}
    columns = boundary_columns(
        data,
        lambda key: Column("Split", (key, "cases", "count"), split_at),
        lambda key: effect_column("", key, data["scale"], chosen=False),
        boundary_heading(list(trial.designs.values())),
    )
    footnotes = [boundary_footnote(list(trial.designs.values()))]
    if len(rows) < sum(len(design.bounds) for design in trial.designs.values()):
        footnotes.append("Of a long series of analyses, only some are shown.")
    if any(design.plan.analysis_at is not None for design in trial.designs.values()):
        footnotes.append("For a final analysis at a date, the number of cases is illustrative.")
    title = "Boundaries (vaccine v control cases)"
    return Table(title, data, columns, group="endpoint", footnotes=footnotes)


def tables_by_alpha(trial: SolvedTrial) -> list[Table]:
    """The error rates and boundaries at each possible alpha, where they add to those at the planned one."""
    if _has_several_alphas(trial):
        return [error_rates_table(trial), bounds_table(trial, brief=True)]
    abridged = any(len(design.bounds) > _LOOKS_LISTED for design in trial.designs.values())
    return [bounds_table(trial, brief=True)] if abridged else []


def bounds_table(trial: SolvedTrial, *, brief: bool = False) -> Table:
    """The boundaries at each analysis, for every alpha that an endpoint may be tested at.

    With `brief`, an endpoint that has very many analyses shows only some.
    """
    rows: list[dict[str, Any]] = []
    footnotes = []
    for name, design in trial.designs.items():
        for at in trial.at_alphas[name]:
            levels = design.plan.success.nominal_alphas(design.hypothesis, design.schedule, at.alpha, at.bounds.success)
            for look, (cases, success, futility) in enumerate(zip(at.bounds.cases, *at.bounds.listed(), strict=True)):
                if brief and design.plan.looks == "every" and 0 < look < len(at.bounds) - 1 and cases % 10:
                    footnotes = [_THINNED]
                    continue
                if design.plan.clusters:  # the split of cases decides nothing
                    success = futility = None
                rows.append(
                    {"endpoint": name, "alpha": at.alpha, "look": look + 1, "count": design.plan.count}
                    | {"cases": int(cases), "success": success, "futility": futility, "nominal_alpha": levels[look]}
                )
    columns = [
        Column("Endpoint", "endpoint"),
        Column("Alpha", "alpha", nominal),
        Column("Analysis", "look", whole),
        Column("Cases", "cases", whole),
        Column("Null rejected at this split or better", ("success", "cases", "count"), split_at),
        Column("Nominal p", "nominal_alpha", nominal),
    ]
    if any(design.stops_for_futility for design in trial.designs.values()):
        columns.append(Column("Futility at this split or worse", ("futility", "cases", "count"), split_at))
    if trial.without_power:
        footnotes.append(f"The numbers of cases for {listing(trial.without_power)} are illustrative.")
    data = {key: [row[key] for row in rows] for key in rows[0]}
    return Table("Boundaries at each alpha that an endpoint may be tested at", data, columns, footnotes=footnotes)


def error_rates_table(trial: SolvedTrial) -> Table:
    """The type I error and power for every alpha that an endpoint may be tested at."""
    rows = [(name, at.alpha, at.spent, at.power) for name, at_alphas in trial.at_alphas.items() for at in at_alphas]
    data = dict(zip(("endpoint", "alpha", "exact_alpha", "power"), map(list, zip(*rows, strict=True)), strict=True))
    columns = [Column("Endpoint", "endpoint"), Column("Alpha", "alpha", nominal)]
    columns += [Column("Type I error", "exact_alpha", error_rate), Column("Power", "power", percent)]
    footnotes = [ON_THE_SPLIT] if any(design.by_model for design in trial.designs.values()) else []
    title = "Type I error and power at each alpha that an endpoint may be tested at"
    return Table(title, data, columns, footnotes=footnotes)
