"""From a plan to a design: bounds at each look, and what they achieve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError
from casesplit.core.percent import Percent
from casesplit.core.progress import Progress
from casesplit.core.result import Result
from casesplit.core.table import Table
from casesplit.inference.posterior import posterior
from casesplit.planning import design_tables, design_text, robustness
from casesplit.planning.case_count import fewest_cases
from casesplit.planning.characteristics import Characteristics, asked_ves, characteristics_of
from casesplit.planning.compilation import Compiled, alpha_by_look, compile_rules, looks_for, rises
from casesplit.planning.harm_rule import HarmRule, harm_rule
from casesplit.planning.plan import Plan
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.stopping import average_success

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Design(Result):
    """`thresholds` are a posterior rule's interim and final ones. `lower_bound` is an optimal design's."""

    plan: Plan
    bounds: Bounds
    thresholds: tuple[float, float] | None = None
    lower_bound: float | None = None
    at: tuple[float, ...] = ()

    @property
    def total(self) -> int:
        return int(self.bounds.cases[-1])

    @property
    def binding(self) -> bool:
        return self.plan.binding

    @cached_property
    def alpha_spent(self) -> Floats:
        """Cumulative, by look; with futility ignored unless it is binding."""
        return alpha_by_look(self.bounds, self.plan.null_share, self.binding).cumsum()

    @property
    def alpha(self) -> float:
        return float(self.alpha_spent[-1])

    @property
    def power(self) -> float:
        return float(self.hypotheses.power[1])

    @property
    def meets_alpha(self) -> bool:
        return self.alpha <= self.plan.alpha + _ROUNDING

    @property
    def meets_power(self) -> bool:
        return self.power >= self.plan.power - _ROUNDING

    @cached_property
    def hypotheses(self) -> Characteristics:
        """At the null and at the target."""
        return characteristics_of(self.bounds, self.plan, [self.plan.null_ve, self.plan.target_ve])

    @cached_property
    def characteristics(self) -> Characteristics:
        """At the VEs asked for; else at the null, the target, and round values between and beyond them."""
        null, target = self.plan.null_ve, self.plan.target_ve
        beyond = [
            ve for ve in (round((null + target) / 2, 2), round(target + 0.1, 2), round(target + 0.2, 2)) if ve < 1
        ]
        return characteristics_of(self.bounds, self.plan, self.at or sorted({min(null, 0), null, target, *beyond}))

    @property
    def mean_cases(self) -> float:
        """The expected cases that an optimal design minimises."""
        weight = self.plan.success.null_weight
        return float(self.hypotheses.expected_cases @ [weight, 1 - weight])

    @cached_property
    def assurance(self) -> float | None:
        """The chance of success, averaged over the plan's design prior."""
        if self.plan.design_prior is None:
            return None
        belief = posterior(self.plan.design_prior, 0, 0, self.plan.ratio)
        return average_success(self.bounds, belief.predictive(self.total))

    @cached_property
    def harm(self) -> HarmRule | None:
        return harm_rule(self.plan.harm, self.plan.ratio, self.total) if self.plan.harm else None

    @cached_property
    def sawtooth(self) -> Table | None:
        """Alpha and power at the totals around a solved one."""
        return robustness.sawtooth(self)

    @cached_property
    def robustness(self) -> Table:
        """Alpha and power under other analysis priors, and with unequal person-time."""
        return robustness.departures(self)

    @property
    def title(self) -> str:
        return "Trial design"

    def summary(self) -> str:
        return design_text.summary(self)

    def protocol(self) -> str:
        """A paragraph for the protocol."""
        return design_text.protocol(self)

    def rows(self) -> Table:
        return design_tables.looks(self)

    def tables(self) -> Sequence[Table]:
        extras = [self.robustness, self.sawtooth, self.harm.table() if self.harm else None]
        return [design_tables.overview(self), self.rows(), *self.characteristics.tables(), *filter(None, extras)]

    def notes(self) -> Sequence[str]:
        return design_text.notes(self)

    def methods(self) -> Sequence[str]:
        return [self.protocol(), *self.characteristics.methods(), *design_text.search_methods(self)]

    def recipe(self) -> Mapping[str, str]:
        return {"Plan": self.plan.to_toml()}

    def charts(self) -> Sequence[str]:
        return ["bounds", "power", "stopping", *(["sawtooth"] if self.sawtooth else [])]

    def fields(self) -> Mapping[str, Any]:
        null, target = self.hypotheses.expected_cases
        optimal = None
        if self.lower_bound is not None:
            gap = self.mean_cases / self.lower_bound - 1
            optimal = {"expected_cases": self.mean_cases, "lower_bound": self.lower_bound, "gap": gap}
        return {
            "looks": self.rows().records(),
            "alpha": self.alpha,
            "power": self.power,
            "meets_alpha": self.meets_alpha,
            "meets_power": self.meets_power,
            "expected_cases": {"null": null, "target": target},
            **self.characteristics.fields(),
            "prior": self.plan.prior.spec,
            "thresholds": self.thresholds and dict(zip(("interim", "final"), self.thresholds, strict=True)),
            "optimal": optimal,
            "assurance": self.assurance,
            "robustness": self.robustness.records(),
            "sawtooth": self.sawtooth and self.sawtooth.records(),
            "harm": self.harm and self.harm.fields(),
            "protocol": self.protocol(),
        }


def design(plan: Plan, *, at: Sequence[Percent] = (), progress: Progress | None = None) -> Design:
    """Solve for what the plan leaves open, and evaluate the result; `at` gives the true VEs to tabulate.

    >>> found = design(Plan(target_ve="60%", looks=1))
    >>> found.total, found.bounds.success.tolist()
    (154, [51])
    """
    if not isinstance(plan, Plan):
        raise InputError("give a Plan: read one with read_plan(path), or build one with Plan(...)")
    ves = asked_ves(at)
    progress = progress or (lambda _: None)
    if plan.success.rule == "optimal":
        from casesplit.planning.optimal.search import optimal_bounds

        bounds, lower_bound = optimal_bounds(plan, progress)
        return Design(plan, bounds, lower_bound=lower_bound, at=ves)
    compiled = fewest_cases(plan, progress).compiled if plan.total is None else _as_it_stands(plan, plan.total)
    assert compiled is not None
    return Design(plan, compiled.bounds, compiled.thresholds, at=ves)


def _as_it_stands(plan: Plan, total: int) -> Compiled:
    cases = looks_for(plan, total)
    if not rises(cases):
        raise InputError(f"timing puts the looks at {cases.tolist()} cases; each needs more cases than the one before")
    return compile_rules(plan, cases)


def as_design(plan: Plan | Design) -> Design:
    return plan if isinstance(plan, Design) else design(plan)


def operating_characteristics(design: Plan | Design, ve: Any) -> Characteristics:
    """The exact chance of stopping at each look, at each true VE.

    >>> operating_characteristics(Plan(target_ve=0.6, looks=[154]), ve=[0.3, 0.6]).power.round(3).tolist()
    [0.025, 0.908]
    """
    found = as_design(design)
    return characteristics_of(found.bounds, found.plan, ve)
