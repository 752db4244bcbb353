"""A cohort's primary analysis, where the plain case split would mislead."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from scipy import special

from casesplit.core.arrays import Bools, floats
from casesplit.core.interval import ConfidenceInterval
from casesplit.core.rounding import versus
from casesplit.core.split import CaseSplit
from casesplit.inference import analysis_text, borrowing
from casesplit.inference.analysis import Analysis, analyze_split
from casesplit.inference.clustered import Dependence
from casesplit.inference.pooling.common import Strata, joint_posterior
from casesplit.inference.pooling.risks import RiskStrata
from casesplit.inference.primary import ExactTest, PrimaryAnalysis, StratifiedTest
from casesplit.inference.settings import Settings
from casesplit.survival.estimates import ModelEstimate

CLUSTERED, RANDOMISATION = "allowing for clusters", "randomisation test"
_FEWEST_CASES = 1e-6  # a p-value of 1 is worth no case, but the estimate still shows which arm was empty
_UNADJUSTED = "The intervals of the efficacy table are not adjusted for interim analyses."
_DESCRIPTIONS = {
    CLUSTERED: "Its limits and one-sided p-value allow for the clusters: they are the exact conditional ones on "
    "each arm's cases divided by its design effect, at a tail probability that follows Student's t with "
    "Satterthwaite's degrees of freedom. The design effects are never below 1. They come from the jackknife variance "
    "between clusters or, if that gives more, from the arms' pooled coefficient of variation.",
    RANDOMISATION: "An arm had no case, so the test of no effect is the randomisation test of the clusters. The "
    "limits, and the p-value against any other null, are exact binomial ones at an effective number of cases, which is "
    "chosen to match the randomisation p-value.",
    StratifiedTest.method: "No stratum had both arms and a case, so it has no limits or p-value.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Modelled(Analysis):
    """`split` is as observed. The estimate, its limits and the posterior allow for how the trial was run."""

    estimate: float = math.nan
    limits: tuple[float, float] = (math.nan, math.nan)
    one_sided_p: float = math.nan
    name: str = ""
    ratio_name: str = ""  # what VE is one minus
    description: str = ""
    strata: Strata | None = None  # where the posterior is theirs

    @property
    def ve(self) -> float:
        return self.estimate

    @property
    def confidence(self) -> ConfidenceInterval:
        return ConfidenceInterval(*self.limits, self.settings.level, self.name)

    @property
    def p_value(self) -> float:
        return self.one_sided_p

    @property
    def as_risks(self) -> Bools:
        return np.asarray(isinstance(self.strata, RiskStrata))

    def summary(self) -> str:
        """It leads with the confidence interval, whose name says what is allowed for."""
        if self.has_cases and math.isnan(self.estimate):
            cases = versus(int(self.split.vaccine), int(self.split.control))
            why = f"the {self.ratio_name} has no estimate"
            return f"The cases split {cases}, but the data cannot identify {self.settings.effect.word}: {why}."
        return analysis_text.sentence(replace(self, settings=replace(self.settings, shows_posterior=False)))

    def charts(self) -> Sequence[str]:
        """That of the observed cases would show what this analysis corrects."""
        return [name for name in super().charts() if name != "observed"]

    def notes(self) -> Sequence[str]:
        return analysis_text.prior_notes(self)

    def methods(self) -> Sequence[str]:
        paragraphs = [self.description, *analysis_text.prior_notes(self)[:1]]
        if self.settings.shows_posterior and borrowing.borrowed_columns(self.settings.prior):
            paragraphs.append(borrowing.METHOD)
        return paragraphs


def stratified(split: CaseSplit, strata: Strata, settings: Settings) -> Modelled:
    """The analysis of the VE common to the strata, as `pool` gives it.

    It is exact or, with no plan and no person-time, from two risks where the disease is common.
    """
    interval, posterior = strata.confidence(settings.level), strata.posterior(settings.prior)
    ratio_name = f"ratio of the {'risks' if np.isnan(split.time[0]) else 'rates'}"
    if interval.method == "exact":
        how = "Given a stratum's total cases and exposure ratio, its vaccine cases are binomial; the limits "
        how += "and the one-sided p-value are exact, from the distribution of their sum"
    else:
        how = "The disease is common, so each stratum's arms are two risks; the limits and the one-sided p-value "
        how += "invert the score test"
    what = f"{settings.effect.subject} is {settings.effect.from_ratio(ratio_name)} common to the strata."
    text = f"{what} {how}. {_UNADJUSTED}"
    inference = strata.ve, (interval.lower, interval.upper), strata.p_value(settings.null)
    return Modelled(split, settings, posterior, *inference, f"{interval.method}, stratified", ratio_name, text, strata)


def from_primary(split: CaseSplit, primary: PrimaryAnalysis, ratio_name: str, settings: Settings) -> Modelled:
    """A primary analysis with its posterior and wording. `ratio_name` is what its VE is one minus."""
    how = _DESCRIPTIONS.get(
        primary.method, f"The confidence interval and one-sided p-value are from the {primary.method}."
    )
    description = f"{settings.effect.subject} is {settings.effect.from_ratio(ratio_name)}. {how} {_UNADJUSTED}"
    if settings.shows_posterior:
        description += " The posterior is that of the case split with the same estimate and precision."
    inference = primary.estimate, primary.interval(settings.level), primary.p_value(settings.null)
    name = primary.method.replace(" model", "")
    return Modelled(split, settings, primary.posterior(settings.prior), *inference, name, ratio_name, description)


def dependent_split(strata: Strata, dependence: Dependence, method: str) -> ExactTest:
    """The split with the strata's common estimate and information, allowing for the design effect."""
    cases = floats([strata.vaccine.sum(), strata.control.sum()])
    ratio = strata.typical_ratio
    if cases.all():
        shares = strata.shares(strata.centre)
        # The ratio keeps the estimate. The cases v and c are scaled so that 1 / v + 1 / c is its variance.
        ratio = float(np.divide(*cases) / math.exp(strata.centre))
        cases *= (strata.cases @ (shares * (1 - shares))) * np.sum(1 / cases)
    if dependence.by_arm is None:
        cases /= dependence.inflation
    vaccine_effect, control_effect = dependence.by_arm or (1.0, 1.0)
    return ExactTest(
        vaccine=float(cases[0]),
        control=float(cases[1]),
        ratio=ratio,
        degrees_of_freedom=float(dependence.degrees_of_freedom),
        vaccine_design_effect=float(vaccine_effect),
        control_design_effect=float(control_effect),
        method=method,
    )


def randomisation_split(strata: Strata, p_value: float) -> ExactTest:
    """With every case in one arm: the independent cases that would give the randomisation test's one-sided `p_value`.

    That test is only of no effect, and these cases carry it to any other null. They are never more than were seen.
    """
    ratio = strata.typical_ratio
    in_vaccine = bool(strata.vaccine.any())
    share = (ratio if in_vaccine else 1) / (1 + ratio)
    cases = float(np.clip(math.log(max(p_value, 1e-300)) / math.log(share), _FEWEST_CASES, strata.cases.sum()))
    vaccine, control = (cases, 0.0) if in_vaccine else (0.0, cases)
    return ExactTest(vaccine=vaccine, control=control, ratio=ratio, method=RANDOMISATION)


def profile_split(model: ModelEstimate, ratio: float, method: str) -> ExactTest:
    """Where a model's estimate is unbounded: the split with an empty arm that has the same profile likelihood limit."""
    if not math.isinf(model.log_hazard_ratio):
        return ExactTest(vaccine=0, control=0, ratio=1, method=method)
    protects = model.log_hazard_ratio < 0
    log_odds = math.log(ratio) + math.log1p(-(model.lower if protects else model.upper))
    z = float(special.ndtri((1 - model.level) / 2))
    cases = z**2 / 2 / float(np.logaddexp(0, log_odds if protects else -log_odds))
    vaccine, control = (0.0, cases) if protects else (cases, 0.0)
    return ExactTest(vaccine=vaccine, control=control, ratio=ratio, method=method)


def fields_of(analyses: Sequence[Analysis], splits: CaseSplit) -> list[Mapping[str, Any]]:
    """The JSON of each of the `analyses`, whose splits are `splits`.

    The crude ones are worked out together as one array, and so are the stratified ones, which is far quicker.
    """
    plain = [at for at, analysis in enumerate(analyses) if not isinstance(analysis, Modelled) and not analysis.as_risks]
    pooled = {
        at: analysis
        for at, analysis in enumerate(analyses)
        if isinstance(analysis, Modelled) and type(analysis.strata) is Strata
    }
    fields: dict[int, Mapping[str, Any]] = {}
    if len(plain) > 1:
        fields |= zip(plain, _apart(analyze_split(splits.take(plain), analyses[0].settings).fields()), strict=False)
    if len(pooled) > 1:
        stratified_parts = list(pooled.values())
        posterior = joint_posterior(
            stratified_parts[0].settings.prior, [analysis.strata for analysis in stratified_parts if analysis.strata]
        )
        ve, lower, upper, p_values = np.transpose(
            [(analysis.ve, *analysis.limits, analysis.one_sided_p) for analysis in stratified_parts]
        )
        inference = {"estimate": ve, "limits": (lower, upper), "one_sided_p": p_values}
        joint = replace(stratified_parts[0], split=splits.take(list(pooled)), posterior=posterior, **inference)
        fields |= zip(pooled, _apart(joint.fields()), strict=False)
    return [fields.get(at) or analysis.fields() for at, analysis in enumerate(analyses)]


def _apart(value: Any) -> Iterable[Any]:
    """From JSON whose figures are arrays, the JSON of each element in turn."""
    if isinstance(value, Mapping):
        return (dict(zip(value, row, strict=True)) for row in zip(*map(_apart, value.values()), strict=False))
    return value.tolist() if np.ndim(value) else repeat(value)
