"""The design of one endpoint: its boundaries at each analysis, and what they achieve."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from casesplit.core.content import DetailedAdvice
from casesplit.core.errors import option
from casesplit.core.table import Table
from casesplit.designs import design_tables, design_text, robustness
from casesplit.designs import savings as saving
from casesplit.designs.asymptotic import Sizes, sizes
from casesplit.designs.borrowing import PriorInfluence
from casesplit.designs.estimation import Estimation
from casesplit.designs.result import DesignResult, SampleSize
from casesplit.designs.solved import SolvedPlan
from casesplit.inference.borrowing import borrowing_of
from casesplit.plan.plan import Plan


@dataclass(frozen=True, eq=False, repr=False)
class Design(SolvedPlan, DesignResult):
    """A plan's boundaries at each analysis, with their exact type I error, power and expected cases.

    Attributes:
        plan: The plan that was solved.
        total: The cases at the final analysis.
        bounds: By analysis, the `cases`, and the most vaccine cases for efficacy (`success`) and fewest for `futility`.
        nominal_alphas: The one-sided nominal level of each analysis.
        alpha: The exact one-sided type I error, which ignores a futility boundary unless it is binding.
        power: At the target VE, allowing for stops for futility and harm.
        meets_alpha: Whether `alpha` is within the plan's.
        meets_power: Whether `power` reaches the plan's, or `assurance` does where the plan asks for that.
        characteristics: The probabilities of stopping, at several true VEs.
        design_priors: Under each, the `assurance`, `correct_given_success` and `expected_cases`.
        estimation: Where it was asked for, the bias, error, coverage and width of the estimates after stopping.
        borrowing: With it, for a prior that borrows, the cases borrowed and the error rates at each weight.
        alternatives: Where savings were asked for, the "exact" and the "optimal" design.
        calendar: The sample size and the expected date of each analysis, where the plan has assumptions for them.
    """

    calendar: SampleSize | None = field(default=None, kw_only=True)
    alternatives: "Mapping[str, Design] | None" = None
    # The plan of the trial, where this is its only endpoint. It has the sections that no endpoint holds.
    trial_plan: Plan | None = None
    with_estimation: bool = False

    @property
    def participants(self) -> int | None:
        """The sample size, where the plan gives one or the assumptions for finding it."""
        return self.calendar.participants if self.calendar else None

    @property
    def nominal(self) -> "Design":
        """The boundaries alone, for the planned number of cases. A trial is monitored and simulated with these."""
        return replace(self, calendar=None, without_dates="") if self.calendar or self.without_dates else self

    @cached_property
    def savings(self) -> Table | None:
        """The cases that each alternative would save."""
        return None if self.alternatives is None else saving.table(self, self.alternatives)

    @cached_property
    def estimation(self) -> Estimation | None:
        return Estimation(self, self.plan.design_priors) if self.with_estimation else None

    @cached_property
    def borrowing(self) -> PriorInfluence | None:
        if self.estimation and self.plan.success.bayesian and borrowing_of(self.plan.prior):
            return PriorInfluence(self.estimation)
        return None

    @cached_property
    def sawtooth(self) -> Table | None:
        """The type I error and power at the totals around a solved one."""
        return robustness.sawtooth(self)

    @cached_property
    def robustness(self) -> Table:
        """The type I error and power under other analysis priors, and with unequal person-time."""
        return robustness.departures(self)

    @cached_property
    def sizes(self) -> Sizes | None:
        """The size by normal theory, beside the exact one."""
        return sizes(self)

    @property
    def title(self) -> str:
        return "Trial design"

    def _summary(self) -> str:
        sentences = [design_text.summary(self)]
        if self.alternatives is not None:
            sentences.append(saving.summary(self, self.alternatives))
        if self.estimation:
            sentences.append(self.estimation.summary())
        if self.borrowing:
            sentences += [self.borrowing.worth(), self.borrowing.summary()]
        return " ".join(sentences)

    def rules_text(self) -> str:
        """The SAP text of the hypothesis, the analyses and their boundaries."""
        return design_text.protocol(self)

    def protocol(self) -> str:
        """The design and its sample size, as a paragraph for the statistical analysis plan (SAP)."""
        return f"{self.rules_text()} {self.calendar.protocol()}" if self.calendar else self.rules_text()

    def boundaries(self, *, posterior: bool = False) -> Table:
        return design_tables.boundaries(self, posterior=posterior)

    def rows(self) -> Table:
        return self.boundaries(posterior=design_tables.shows_posterior(self.plan))

    def _tables(self) -> Sequence[Table]:
        boundaries = self.boundaries()
        main = [*design_tables.abridged(boundaries), design_tables.margins(self), self.savings]
        details = [
            self._overview(),
            design_tables.confidence_levels(self, boundaries.data),
            *(self._with_caveat(table) for table in (self.robustness, self.sawtooth) if table),
            self.harm.table() if self.harm else None,
        ]
        main += [*self.characteristics_tables(), *self.further_tables()]
        return [*filter(None, main), *(table.as_detail() for table in details if table)]

    def _overview(self) -> Table | None:
        return design_tables.overview(self, self.sizes)

    def characteristics_tables(self) -> list[Table]:
        """The operating characteristics. They are details, unless their true VEs were asked for."""
        return [replace(self._with_caveat(table), detail=not self.at) for table in self.characteristics.tables()]

    def _with_caveat(self, table: Table) -> Table:
        """Where a model decides, a table of exact probabilities says that they are not the model's."""
        return replace(table, footnotes=[*table.footnotes, design_tables.ON_THE_SPLIT]) if self.by_model else table

    def further_tables(self) -> list[Table]:
        """The figures under each design prior, and those of the estimates after stopping and of the borrowing."""
        tables = [design_tables.design_priors(self.plan, self.design_priors)]
        if self.estimation:
            tables += self.estimation.tables()
        if self.borrowing:
            tables += [self.borrowing.by_ve, self.borrowing.sweep]
        return list(filter(None, tables))

    def further_fields(self) -> dict[str, Any]:
        """The JSON of the characteristics at each true VE and under each design prior, with those of any estimation."""
        by_ve = self.characteristics.fields()["characteristics"]
        by_prior = [under._asdict() for under in self.design_priors]
        if self.estimation:
            evaluations = [*self.estimation.by_ve, *self.estimation.by_prior]
            for row, evaluation in zip([*by_ve, *by_prior], evaluations, strict=True):
                row.update(evaluation.fields())
        borrowing = self.borrowing and self.borrowing.fields()
        return {"characteristics": by_ve, "design_priors": by_prior, "borrowing": borrowing}

    def _notes(self) -> Sequence[str]:
        notes = [design_text.early_stopping(self)]
        if self.plan.total is None and self.plan.analysis_at is None:
            notes.append(design_text.by_normal_theory(self, self.sizes))
            if len(self.bounds) == 1 and self.sawtooth and self.plan.assurance is None:
                notes.append(design_text.power_dips(self, self.sawtooth))
        notes += [*design_text.notes(self), *(self.estimation.methods() if self.estimation else [])]
        if self.alternatives is None and self.plan.success.from_theory and self.plan.analysis_at is None:
            savings = option("savings", True)
            notes.append(
                DetailedAdvice(f"To see the cases that exact spending or an optimal design would save, add {savings}.")
            )
        return notes

    def _sap_text(self) -> Sequence[str]:
        return [self.protocol()]

    def _methods(self) -> Sequence[str]:
        of_estimation = self.estimation.methods() if self.estimation else []
        return [self.protocol(), *self.characteristics.methods(), *of_estimation, *design_text.search_methods(self)]

    def recipe(self) -> Mapping[str, str]:
        return {"Plan": self.plan.to_toml()}

    def _charts(self) -> Sequence[str]:
        asked_for = [name for name in ("estimation", "borrowing") if getattr(self, name)]
        return [*asked_for, "bounds", "power", "stopping", *(["sawtooth"] if self.sawtooth else [])]

    def _fields(self) -> Mapping[str, Any]:
        null, target = self.hypotheses.expected_cases
        optimal = None
        if self.lower_bound is not None:
            gap = self.mean_cases / self.lower_bound - 1
            optimal = {"expected_cases": self.mean_cases, "lower_bound": self.lower_bound, "gap": gap}
        margins = design_tables.margins(self)
        return {
            "looks": self.rows().records(),
            "count": self.plan.count,
            "statistic": self.plan.success.test,
            "alpha": self.alpha,
            "power": self.power,
            "meets_alpha": self.meets_alpha,
            "meets_power": self.meets_power,
            "expected_cases": {"null": null, "target": target},
            **self.further_fields(),
            "prior": self.plan.prior.spec,
            "thresholds": self.thresholds and dict(zip(("interim", "final"), self.thresholds, strict=True)),
            "optimal": optimal,
            "sizes": self.sizes and {"asymptotic": self.sizes.asymptotic, **asdict(self.sizes)},
            "savings": self.savings and self.savings.records(),
            "margins": margins and margins.records(),
            "assurance": self.assurance,
            "robustness": self.robustness.records(),
            "sawtooth": self.sawtooth and self.sawtooth.records(),
            "harm": self.harm and self.harm.fields(),
            "clusters": None,
            "protocol": self.protocol(),
        }
