"""The analysis of a case split, Bayesian and frequentist side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.errors import InputError
from casesplit.core.options import Pair, Ratio, public
from casesplit.core.result import Result
from casesplit.core.rounding import stated, versus
from casesplit.core.split import CaseSplit, case_split
from casesplit.core.table import Table
from casesplit.inference import analysis_text
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.inference.estimates import Estimates
from casesplit.inference.posterior.update import split_posterior
from casesplit.inference.settings import Options, Settings, settings_for_counts


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Estimates, Result):
    """The estimates of one split, or of an array of them.

    Attributes:
        ve: The observed VE: minus infinity with no control case, NaN with no case at all.
        credible: The posterior's `lower`, `median` and `upper`.
        confidence: The confidence interval's `lower`, `upper` and `method`.
        p_value: One-sided, against the null.
        two_sided_p_no_effect: Two-sided, against a VE of 0.
        prob_above_null: The posterior probability that VE exceeds the null.
        borrowed_cases: What the prior added, in cases: the posterior's effective sample size less the cases seen.
    """

    @property
    def title(self) -> str:
        return self.settings.effect.title

    def fields(self) -> Mapping[str, Any]:
        settings, split = self.settings, self.split
        confidence = dict(vars(self.confidence))
        if self.as_risks.any() and not self.as_risks.all():  # the rows differ in their method
            confidence["method"] = settings.method.names(split)
        fields = {
            "vaccine_cases": split.vaccine,
            "control_cases": split.control,
            "vaccine_time": split.time[0],
            "control_time": split.time[1],
            "vaccine_participants": split.participants[0],
            "control_participants": split.participants[1],
            "exposure_ratio": self.exposure_ratio,
            "exposure_source": split.ratio_source,
            "ve": self.ve,
            "share": self.share,
            "null": settings.null,
            "prior": settings.prior.spec,
            "credible": vars(self.credible),
            "posterior_mean": self.posterior.mean(),
            "prob_above_null": self.prob_above_null,
            "prob_at_most_null": self.prob_at_most_null,
            "borrowed_cases": self.borrowed_cases,
            "confidence": confidence,
            "p_value": self.p_value,
            "fda_rule": {
                "min_estimate": settings.min_estimate,
                "min_lower": settings.min_lower,
                "met": self.meets_fda_rule,
            },
        }
        if settings.thresholds:
            fields["prob_above"] = {stated(ve): self.posterior.prob_above(ve) for ve in settings.thresholds}
            fields["prob_at_most"] = {stated(ve): self.posterior.prob_at_most(ve) for ve in settings.thresholds}
        if settings.tests_no_effect:
            fields["two_sided_p_no_effect"] = self.two_sided_p_no_effect
        return fields

    @cached_property
    def efficacy(self) -> EfficacyRows:
        split = self.split.flat()
        labels = ["Overall"] if self.is_single else list(map(versus, split.vaccine, split.control))
        return self.efficacy_rows(labels)

    def efficacy_rows(self, labels: Sequence[str], groups: Sequence[str] = (), time_unit: str = "") -> EfficacyRows:
        """The rows of an efficacy table and a forest plot, with a label for each split."""
        lower, upper = (np.where(self.has_cases, end, np.nan) for end in (self.confidence.lower, self.confidence.upper))
        return EfficacyRows(
            split=self.split,
            ve=self.ve,
            interval=replace(self.confidence, lower=lower, upper=upper),
            null=self.settings.null,
            labels=labels,
            groups=groups,
            time_unit=time_unit,
            formula=analysis_text.formula(self),
            effect=self.settings.effect,
        )

    def rows(self) -> Table:
        """A row for each split, with `fields` flattened: `credible["lower"]` becomes `credible_lower`."""
        data = {}
        for key, value in self.fields().items():
            parts = {f"{key}_{part}": item for part, item in value.items()} if isinstance(value, dict) else {key: value}
            for name, item in parts.items():
                values = np.asarray(item, dtype=object if isinstance(item, str) else None)
                data[name] = np.broadcast_to(values, self.split.vaccine.shape).reshape(-1)
        return Table("", data, analysis_text.columns(self))

    def tables(self) -> Sequence[Table]:
        return analysis_text.single_tables(self) if self.is_single else [self.rows()]

    def summary(self) -> str:
        return analysis_text.sentence(self) if self.is_single else analysis_text.overview(self)

    def plain_summary(self) -> str:
        """The conclusion for a reader with no statistics."""
        return analysis_text.plain_sentence(self) if self.is_single else self.summary()

    def notes(self) -> Sequence[str]:
        return analysis_text.notes(self)

    def methods(self) -> Sequence[str]:
        return analysis_text.methods(self)

    def charts(self) -> Sequence[str]:
        if not self.is_single:
            return ["forest"]
        # The chart "observed" speaks of the cases prevented, which does not suit a harm.
        frequentist = "forest" if self.settings.effect.reversed else "observed"
        return ["posterior", "share", frequentist] if self.settings.shows_posterior else [frequentist]


@public()
def analyze(
    vaccine: ArrayLike,
    control: ArrayLike,
    *,
    time: Pair = None,
    participants: Pair = None,
    ratio: Ratio | ArrayLike | None = None,
    **options: Unpack[Options],
) -> Analysis:
    """Estimate VE from the cases in each arm, given as numbers or arrays.

    Args:
        vaccine: Cases in the vaccine arm.
        control: Cases in the control arm.
        time: Person-time at risk in each arm, in any one unit. VE is then one minus the incidence rate ratio.
        participants: Participants in each arm. Without person-time, VE is then one minus the risk ratio.
        ratio: The allocation ratio, vaccine to control, such as 2:1, for when neither person-time nor participants
            are known. The default is equal arms.
        **options: `prior`, `method`, `level`, `null`, `thresholds`, `min_estimate` and `min_lower`.

    Returns:
        The observed VE, its confidence interval and p-value, and the posterior.

    Examples:
        >>> result = analyze(8, 162, time=(2214, 2222))
        >>> round(result.ve, 3), round(result.credible.lower, 3), round(result.confidence.lower, 3)
        (0.95, 0.903, 0.9)
    """
    split = case_split(vaccine, control, time=time, participants=participants, ratio=ratio)
    return analyze_split(split, settings_for_counts(**options))


def analyze_split(split: CaseSplit, chosen: Settings, row_name: Callable[[int], str] | None = None) -> Analysis:
    """The analysis of a checked split. `row_name` names a row of a table in a refusal."""
    no_participants = np.isnan(split.participants[0])
    if chosen.method.needs_participants and no_participants.any():
        where = f"{row_name(int(np.argmax(no_participants)))}: " if row_name else ""
        problem = f"{where}the method {chosen.method.name} needs the participants in each arm"
        raise InputError(problem, "give them, or use the method exact", "method")
    after = split_posterior(chosen.prior, split, as_risks=chosen.method.compares_risks, row_name=row_name)
    return Analysis(split, chosen, after)
