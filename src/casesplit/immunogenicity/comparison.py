"""Titres by arm: GMTs, fold rises and responses, their comparison between two arms, and the decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.binomial import clopper_pearson
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.split import case_split
from casesplit.data.codes import Coded, coded
from casesplit.immunogenicity import ratio
from casesplit.immunogenicity.samples import Samples, role_of
from casesplit.immunogenicity.settings import SUBSTANTIAL_COUNT, SUBSTANTIAL_SHARE, Settings, position_of
from casesplit.immunogenicity.titres import Titres
from casesplit.inference.confidence.risk_difference import DIFFERENCE_METHODS

MAX_CATEGORIES = 200  # of a factor
MAX_SUBGROUPS = 50  # in a column
# Arrays by assay and visit, each under its name in JSON.
Statistics: TypeAlias = dict[str, NDArray[Any]]
_LEAST_SQUARES = ("ratio", "vaccine_adjusted_gmt", "control_adjusted_gmt")
_ROUND_OFF = 1e-9  # 0.3 is a threefold rise from 0.1, although 3 * 0.1 > 0.3


def _with_limits(name: str, value: Floats, lower: Floats, upper: Floats) -> Statistics:
    return {name: value, f"{name}_lower": lower, f"{name}_upper": upper}


def _geometric_mean(name: str, logs: Floats, level: float) -> Statistics:
    """The mean of the `logs` that are not NaN, along the last axis, with its t interval, transformed back."""
    known = ~np.isnan(logs)
    count, logs = known.sum(axis=-1), np.where(known, logs, 0)
    with np.errstate(divide="ignore", invalid="ignore"):  # there may be nobody, or only one
        mean = logs.sum(axis=-1) / count
        deviations = (logs - mean[..., None]) * known
        variance = np.einsum("...i,...i", deviations, deviations) / (count - 1)
        reach = special.stdtrit(count - 1, (1 + level) / 2) * np.sqrt(variance / count)
    return _with_limits(name, np.exp(mean), np.exp(mean - reach), np.exp(mean + reach))


def _share(name: str, events: NDArray[Any], people: NDArray[Any], level: float) -> Statistics:
    share = np.where(people > 0, events / np.maximum(people, 1), np.nan)
    return _with_limits(name, share, *clopper_pearson(events, people, level))


@dataclass(frozen=True, eq=False)
class Measures:
    """What is derived from each sample under the `settings`. It needs no arm until a group of participants is given."""

    samples: Samples
    settings: Settings

    def __post_init__(self) -> None:
        """Refuse the settings that do not fit the table, and the covariates that cannot be read."""
        samples, settings = self.samples, self.settings
        if samples.baseline is None:
            needs_rise = settings.response_margin is not None and settings.response == "rise"
            if settings.ancova or needs_rise:
                what = "ANCOVA" if settings.ancova else "a fold rise"
                raise InputError(f"{what} needs a baseline", f"name that visit with {option('baseline')}", "baseline")
        if settings.response == "threshold" and np.isnan(self.thresholds).any():
            assay = samples.assays[int(np.isnan(self.thresholds).argmax())]
            raise InputError(f"{quoted(assay)} has no threshold", f"give it with {option('threshold')}", "threshold")
        _ = self.deciding, self.covariates, self.subgroups, self.responses, self.thresholds

    @cached_property
    def deciding(self) -> Bools:
        """By assay and visit, the comparisons that must all pass: those named, or else all after the baseline."""
        samples, settings = self.samples, self.settings
        assays = [position_of("assays", name, samples.assays, "assay") for name in settings.assays]
        visits = [position_of("visit", name, samples.visits, "visit") for name in settings.visits]
        if early := [visit for visit in visits if visit not in samples.later_visits]:
            raise InputError(f"the visit {quoted(samples.visits[early[0]])} is not after the baseline", field="visit")
        deciding = np.zeros(samples.titre.shape[:2], dtype=bool)
        deciding[np.ix_(assays or range(len(samples.assays)), visits or samples.later_visits)] = settings.decides
        if not visits:  # an assay need not be run at every visit, so long as it is at one
            measured = deciding & ~np.isnan(samples.titre).all(axis=-1)
            deciding = np.where(measured.any(axis=1, keepdims=True), measured, deciding)
        return deciding

    @cached_property
    def substituted(self) -> Floats:
        """The titres, with half the LLOQ for those below it."""
        return self.samples.titre / (1 + self.samples.below)

    @cached_property
    def logs(self) -> Floats:
        return np.log(self.substituted)

    @cached_property
    def log_rises(self) -> Floats:
        """Each log fold rise from the baseline; NaN without both samples."""
        samples, rises = self.samples, np.full(self.logs.shape, np.nan)
        if samples.baseline is not None:
            start, later = [samples.baseline], slice(samples.baseline + 1, None)
            rises[:, later] = self.logs[:, later] - self.logs[:, start]
            if self.settings.fold_rise_from == "lloq":
                rises[:, later] -= np.log(2) * (samples.below[:, start] & ~samples.below[:, later])
        return rises

    @cached_property
    def thresholds(self) -> Floats:
        return self.settings.threshold.for_each(self.samples.assays)

    def _reach(self, targets: Floats) -> Bools:
        return np.asarray((self.samples.titre >= targets * (1 - _ROUND_OFF)) & ~self.samples.below)

    @cached_property
    def at_threshold(self) -> Bools:
        return self._reach(self.thresholds[:, None, None])

    @cached_property
    def responses(self) -> tuple[Bools, Bools]:
        """Which samples can be judged for a response, and which show one."""
        samples, settings = self.samples, self.settings
        if settings.response == "threshold":
            return ~np.isnan(samples.titre), self.at_threshold
        paired, start = ~np.isnan(self.log_rises), [samples.baseline or 0]
        targets = settings.fold * samples.titre[:, start]  # a baseline below the LLOQ holds the LLOQ
        stated = settings.response_titre.for_each(samples.assays)[:, None, None]
        targets = np.where(samples.below[:, start] & ~np.isnan(stated), stated, targets)
        return paired, paired & self._reach(targets)

    def _categories(self, keyword: str, heading: str, most: int) -> Coded:
        labels = coded(self.samples.participants[role_of(keyword, heading)], role_of(keyword, heading))
        if len(labels.labels) > most:
            problem = f"the column {quoted(heading)} has {len(labels.labels):,} values"
            raise InputError(problem, f"the limit is {most}", keyword)
        return labels

    @cached_property
    def subgroups(self) -> Mapping[tuple[str, str], Bools]:
        """Each subgroup's participants, by its column and its label."""
        members = {}
        for heading in self.settings.by:
            groups = self._categories("by", heading, MAX_SUBGROUPS).with_label_for_missing()
            for code in np.unique(groups.codes[self.samples.in_set]):
                members[heading, groups.labels[code]] = groups.codes == code
        return members

    @cached_property
    def covariates(self) -> tuple[Sequence[Floats], Sequence[NDArray[Any]]]:
        """Each participant's numbers to adjust for, and their codes in each factor."""
        samples, numbers, factors = self.samples, [], []
        rule = "each participant in the analysis set needs a value to adjust for"
        for heading in self.settings.covariates:
            key = role_of("covariates", heading)
            sheet = samples.participants[key]
            try:
                numbers.append(sheet.numbers(key, optional=True))
            except InputError as error:
                raise InputError(str(error), f"name categories with {option('factors')}", "covariates") from None
            sheet.refuse(samples.in_set & np.isnan(numbers[-1]), key, rule)
        for heading in self.settings.factors:
            key, labels = role_of("factors", heading), self._categories("factors", heading, MAX_CATEGORIES)
            samples.participants[key].refuse(samples.in_set & labels.unlabelled, key, rule)
            factors.append(labels.codes)
        return numbers, factors

    def describe(self, members: Bools) -> Statistics:
        """The figures of one group of participants."""
        level, people = self.settings.level, np.flatnonzero(members)

        def count(marked: Bools) -> NDArray[Any]:
            return np.asarray(np.count_nonzero(marked & members, axis=-1))

        logs, rises = self.logs.take(people, axis=-1), self.log_rises.take(people, axis=-1)
        measured = (~np.isnan(logs)).sum(axis=-1)
        assessed, responders = map(count, self.responses)
        statistics: Statistics = {
            "participants": measured,
            "below_lloq": count(self.samples.below),
            "above_uloq": count(self.samples.above),
            **_geometric_mean("gmt", logs, level),
            "paired": (~np.isnan(rises)).sum(axis=-1),
            **_geometric_mean("gmfr", rises, level),
            "assessed": assessed,
            "responders": responders,
            **_share("response", responders, assessed, level),
        }
        if self.settings.threshold:
            statistics["at_threshold"] = reached = count(self.at_threshold)
            statistics |= _share("threshold_share", reached, measured * ~np.isnan(self.thresholds[:, None]), level)
        return statistics

    def reverse_cumulative(self, assay: int, visit: int, members: Bools) -> tuple[Floats, Floats]:
        """A group's distinct titres, rising, and the share of it at or above each."""
        titres = self.substituted[assay, visit, members]
        distinct, counts = np.unique(titres[~np.isnan(titres)], return_counts=True)
        return distinct, floats(np.cumsum(counts[::-1])[::-1] / counts.sum())

    def _design(self, people: NDArray[Any], first: Bools, baseline: Floats | None) -> Floats:
        """The terms for these `people`. Numbers are centred and factors sum to zero, so that GMTs are LS means."""
        numbers, factors = self.covariates
        terms = [np.ones(people.size), first[people]]
        for values in [*numbers, *([] if baseline is None else [baseline])]:
            values = values[people]
            terms.append((values - values.mean()) / values.std() if np.ptp(values) else np.zeros(people.size))
        for codes in factors:
            codes = codes[people]
            reference, *others = np.unique(codes)
            terms += [floats(codes == code) - (codes == reference) for code in others]
        return floats(np.array(terms, dtype=float).T)

    @cached_property
    def _as_censored(self) -> list[Titres]:
        """Each assay's titres, as the censored-normal model takes them."""
        assays = map(Titres, self.samples.titre, self.samples.below, self.samples.above)
        if self.settings.censoring == "model" and (self.settings.lloq or "lloq" in self.samples.headings):
            return list(assays)  # the protocol's model has just the limits that were stated
        return [ratio.with_piles_censored(each, at_the_top=self.settings.censoring == "both") for each in assays]

    def _model_ratio(self, assay: int, visit: int, people: NDArray[Any], design: Floats) -> ratio.Estimate | None:
        """The censored-normal model's log ratio; None where too few titres are censored for it to be needed."""
        samples, settings, first = self.samples, self.settings, design[:, 1] > 0
        cautious = settings.censoring == "both"
        titres = Titres(*(each[visit].take(people) for each in self._as_censored[assay]))
        censored = titres.below | titres.above
        tolerated = [
            min(SUBSTANTIAL_SHARE * arm.sum(), SUBSTANTIAL_COUNT) if cautious else 0 for arm in (first, ~first)
        ]
        if censored[first].sum() <= tolerated[0] and censored[~first].sum() <= tolerated[1]:
            return None
        seronegative = None
        if cautious and settings.ancova:
            seronegative = self._as_censored[assay].below[samples.baseline, people]
        bounds = ratio.censoring_bounds(titres, cautious=cautious)
        estimate = ratio.censored_normal(bounds, design, settings.level, cautious=cautious, seronegative=seronegative)
        return ratio.from_extremes(bounds, first, settings.level) if np.isnan(estimate.lower) else estimate

    def _ratios_at(self, assay: int, visit: int, first: Bools, second: Bools) -> dict[str, ratio.Estimate]:
        """One comparison's estimates on the log scale, by name. There is a `model_ratio` where it is needed."""
        samples, settings, logs = self.samples, self.settings, self.logs[assay, visit]
        is_later = visit in samples.later_visits
        baseline = self.logs[assay, samples.baseline] if settings.ancova and is_later else None
        people = np.flatnonzero((first | second) & ~np.isnan(logs if baseline is None else logs + baseline))
        if not 0 < np.count_nonzero(first[people]) < people.size:
            return {}
        design = self._design(people, first, baseline)
        estimates = dict(zip(_LEAST_SQUARES, ratio.least_squares(logs[people], design, settings.level), strict=True))
        may_need_model = is_later and settings.censoring != "half" and not np.isnan(estimates["ratio"].value)
        if may_need_model and (model := self._model_ratio(assay, visit, people, design)):
            estimates["model_ratio"] = model
            if settings.censoring == "model":
                estimates["ratio"] = model
        return estimates

    def ratios(self, first: Bools, second: Bools) -> Statistics:
        """The ratios of the first group's GMTs to the second's, and where the censored-normal model is needed."""
        shape = self.deciding.shape
        cells = [self._ratios_at(assay, visit, first, second) for assay, visit in np.ndindex(shape)]
        statistics: Statistics = {"modelled": np.reshape(["model_ratio" in cell for cell in cells], shape)}
        for name in (*(_LEAST_SQUARES if self.settings.adjusted else ["ratio"]), "model_ratio"):
            with np.errstate(over="ignore"):
                values = np.exp([cell.get(name, ratio.Estimate()) for cell in cells])
            statistics |= _with_limits(name, *values.T.reshape(3, *shape))
        return statistics


def response_differences(first: Statistics, second: Statistics, level: float) -> Statistics:
    """The first group's response less the second's, with Miettinen and Nurminen's limits."""
    both = (first["assessed"] > 0) & (second["assessed"] > 0)
    lower, upper = np.full((2, *both.shape), np.nan)
    if both.any():
        people = first["assessed"][both], second["assessed"][both]
        split = case_split(first["responders"][both], second["responders"][both], participants=people)
        lower[both], upper[both] = DIFFERENCE_METHODS["miettinen-nurminen"].limits(split, level)
    return _with_limits("response_difference", first["response"] - second["response"], lower, upper)


def criteria(statistics: Statistics, settings: Settings) -> dict[str, Bools]:
    """Where each criterion is met, under what it tests. A figure that does not exist meets none."""

    def clears(name: str, margin: float, upper_margin: float) -> Bools:
        lower, upper = statistics[f"{name}_lower"], statistics[f"{name}_upper"]
        return np.asarray((lower > margin) & (upper < upper_margin) if settings.lots else lower > margin)

    def ratio_passes(name: str, margin: float) -> Bools:
        passes = clears(name, margin, 1 / margin)
        return passes if settings.min_ratio is None else passes & (statistics[name] >= settings.min_ratio)

    met = {}
    if (margin := settings.margin) is not None:
        met["the GMT ratio"] = ratio_passes("ratio", margin)
        # The model can only overturn a ratio that has met its criterion.
        overturned = met["the GMT ratio"] & statistics["modelled"] & ~ratio_passes("model_ratio", margin)
        met["the censored-normal model's ratio"] = ~overturned
    if (margin := settings.response_margin) is not None:
        margin = -abs(margin) if settings.lots else margin
        met["the difference in seroresponse"] = clears("response_difference", margin, -margin)
    return met
