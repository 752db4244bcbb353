"""The analysis of a case split, Bayesian and frequentist side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import Numbers, unwrap
from casesplit.core.errors import InputError
from casesplit.core.interval import ConfidenceInterval, CredibleInterval
from casesplit.core.percent import Percent, efficacy
from casesplit.core.result import Result
from casesplit.core.rounding import stated
from casesplit.core.scales import reaches
from casesplit.core.split import CaseSplit, case_split
from casesplit.core.table import Table
from casesplit.inference import analysis_text
from casesplit.inference.distribution import Posterior
from casesplit.inference.posterior import posterior
from casesplit.inference.settings import Options, Settings, settings


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Result):
    """Each figure is a number, or an array if the counts were. Each is computed when first asked for."""

    split: CaseSplit
    settings: Settings
    posterior: Posterior

    @cached_property
    def ve(self) -> Numbers:
        """The observed VE: minus infinity with no control case, NaN with no case at all."""
        return unwrap(self.settings.method.estimate(self.split))

    @cached_property
    def share(self) -> Numbers:
        with np.errstate(invalid="ignore"):
            return unwrap(self.split.vaccine / (self.split.vaccine + self.split.control))

    @property
    def exposure_ratio(self) -> Numbers:
        return unwrap(self.split.ratio)

    @cached_property
    def credible(self) -> CredibleInterval:
        return self.posterior.interval(self.settings.level)

    @cached_property
    def confidence(self) -> ConfidenceInterval:
        return self.settings.method.interval(self.split, self.settings.level)

    @cached_property
    def p_value(self) -> Numbers:
        """One-sided, from the test that the confidence method inverts."""
        values = self.settings.method.p_value(self.split.flat(), self.settings.null)
        return unwrap(values.reshape(self.split.vaccine.shape))

    @cached_property
    def prob_above_null(self) -> Numbers:
        return unwrap(self.posterior.prob_above(self.settings.null))

    @cached_property
    def prob_at_most_null(self) -> Numbers:
        return unwrap(self.posterior.prob_at_most(self.settings.null))

    def prob_above(self, ve: Percent) -> Numbers:
        return unwrap(self.posterior.prob_above(efficacy("ve", ve)))

    @property
    def meets_fda_rule(self) -> Numbers:
        """Whether the estimate reaches `min_estimate` and the lower confidence limit exceeds `min_lower`."""
        return unwrap(reaches(self.ve, self.settings.min_estimate) & (self.confidence.lower > self.settings.min_lower))

    @property
    def is_single(self) -> bool:
        return self.split.vaccine.ndim == 0

    @property
    def title(self) -> str:
        return "Vaccine efficacy"

    def fields(self) -> Mapping[str, Any]:
        chosen, split = self.settings, self.split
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
            "null": chosen.null,
            "prior": chosen.prior.spec,
            "credible": vars(self.credible),
            "posterior_mean": self.posterior.mean(),
            "prob_above_null": self.prob_above_null,
            "prob_at_most_null": self.prob_at_most_null,
            "confidence": vars(self.confidence),
            "p_value": self.p_value,
            "fda_rule": {
                "min_estimate": chosen.min_estimate,
                "min_lower": chosen.min_lower,
                "met": self.meets_fda_rule,
            },
        }
        if chosen.thresholds:
            fields["prob_above"] = {stated(ve): self.posterior.prob_above(ve) for ve in chosen.thresholds}
            fields["prob_at_most"] = {stated(ve): self.posterior.prob_at_most(ve) for ve in chosen.thresholds}
        return fields

    def rows(self) -> Table:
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

    def notes(self) -> Sequence[str]:
        return analysis_text.notes(self)

    def methods(self) -> Sequence[str]:
        return analysis_text.methods(self.settings)

    def charts(self) -> Sequence[str]:
        return ["posterior", "share"] if self.is_single else ["forest"]


def analyze(
    vaccine: ArrayLike,
    control: ArrayLike,
    *,
    time: tuple[ArrayLike, ArrayLike] | None = None,
    participants: tuple[ArrayLike, ArrayLike] | None = None,
    ratio: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Analysis:
    """Estimate VE from the cases in each arm, given as numbers or arrays.

    The exposure ratio comes from `time` if given, else `participants`, else `ratio`, else it is 1.
    The options are `prior`, `method`, `level`, `null`, `thresholds`, `min_estimate` and `min_lower`.

    >>> result = analyze(8, 162, time=(2214, 2222))
    >>> round(result.ve, 3), round(result.credible.lower, 3), round(result.confidence.lower, 3)
    (0.95, 0.903, 0.9)
    """
    split = case_split(vaccine, control, time=time, participants=participants, ratio=ratio)
    return analyze_split(split, settings(**options))


def analyze_split(split: CaseSplit, chosen: Settings, row_name: Callable[[int], str] | None = None) -> Analysis:
    unknown = np.isnan(split.participants[0])
    if chosen.method.needs_participants and unknown.any():
        where = f"{row_name(int(np.argmax(unknown)))}: " if row_name else ""
        raise InputError(
            f"{where}the method {chosen.method.name} needs the participants in each arm; give them or use exact"
        )
    return Analysis(
        split, chosen, posterior(chosen.prior, split.vaccine, split.control, split.ratio, row_name=row_name)
    )
