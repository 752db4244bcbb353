"""`immunogenicity.size`: the participants needed for every assay to pass, and the power.

Each test's statistic is taken as normal. With one correlation between every two, they are independent given one common
normal factor, so the chance that all pass is a one-dimensional integral over that factor (Dunnett and Sobel,
Biometrika 1955).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import special

from casesplit.core import checks, percent
from casesplit.core.arrays import Floats, floats
from casesplit.core.defaults import DEFAULT_ALPHA
from casesplit.core.errors import InputError, option
from casesplit.core.options import Ratio, codes, public
from casesplit.core.percent import Percent
from casesplit.core.result import Result
from casesplit.core.roots import solve_one
from casesplit.core.rounding import chance, counted, listing, number, stated, whole
from casesplit.core.table import Column, Table
from casesplit.immunogenicity import settings, text
from casesplit.sequential.search import first_true

MAX_SIZED_ASSAYS = 30
MAX_PER_ARM = 10_000_000
MOST_CORRELATION = 0.99
DEFAULT_MARGIN, DEFAULT_RESPONSE_MARGIN, DEFAULT_POWER = 0.67, -0.1, 0.9
_LARGE_SD = 0.7  # of log10 titres; a larger one is often on another log scale


def _normal_grid(points: int) -> tuple[Floats, Floats]:
    """Nodes and weights for a mean over the standard normal, by the trapezoidal rule."""
    nodes = np.linspace(-6.5, 6.5, points)
    weights = np.exp(-nodes * nodes / 2)
    return floats(nodes), weights / weights.sum()


def _risks_at_margin(vaccine: float, control: float, margin: float, allocation: float) -> tuple[float, float]:
    """The likeliest rates that differ by `margin`, if the true ones are seen (Farrington and Manning, 1990)."""

    def score(risk: float) -> float:
        other = risk + margin
        return allocation * (vaccine - other) / (other * (1 - other)) + (control - risk) / (risk * (1 - risk))

    risk = solve_one(score, max(0, -margin) + 1e-13, min(1, 1 - margin) - 1e-13)
    return risk + margin, risk


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """The options of `size`, checked. Each list has a value for each assay, or is empty where it is not tested."""

    assays: int
    sd: Sequence[float]
    ratio: Sequence[float]
    margin: float | None
    min_ratio: float | None
    response: Sequence[float]
    response_difference: float
    response_margin: float | None
    correlation: float
    lots: int | None
    allocation: float
    not_evaluable: float
    alpha: float

    @property
    def z(self) -> float:
        return float(special.ndtri(1 - self.alpha))

    def _drifts(self, vaccine: int, control: int) -> list[float]:
        """For each test, how many standard errors its true value lies beyond the least estimate that passes."""
        drifts = []
        if self.margin is not None:
            for sd, ratio in zip(self.sd, self.ratio, strict=True):
                se = sd * math.sqrt(1 / vaccine + 1 / control)
                least = max(self.margin * 10 ** min(self.z * se, 99), self.min_ratio or 0)
                drifts.append(math.log10(ratio / least) / se)
        if (margin := self.response_margin) is not None:

            def error(first: float, second: float) -> float:
                return math.sqrt(first * (1 - first) / vaccine + second * (1 - second) / control)

            for rate in self.response:
                true = rate + self.response_difference, rate
                least = margin + self.z * error(*_risks_at_margin(*true, margin, vaccine / control))
                drifts.append((self.response_difference - least) / error(*true))
        return drifts

    def _lot_power(self, each: int, margin: float) -> float:
        """The chance that, in every assay, the lots' mean log titres lie close enough for all pairs to pass.

        The common factor shifts each lot, and only two contrasts of the shifts matter. Given those, the chance is a
        sum over which lot is lowest, and an integral over its mean.
        """
        count, alone = self.lots or 0, math.sqrt(1 - self.correlation)
        nodes, weights = _normal_grid(41 if self.correlation else 1)
        contrasts = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
        shifts = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2) @ contrasts * math.sqrt(self.correlation)
        weights = np.outer(weights, weights).ravel()
        shifts, weights = shifts[weights > 1e-6], weights[weights > 1e-6]  # the far corners would triple the work
        lowest, lowest_weights = _normal_grid(25)
        all_pass = np.ones(len(shifts))
        kinds, repeats = np.unique([self.sd, self.ratio], axis=1, return_counts=True)
        for (sd, ratio), repeat in zip(kinds.T, repeats, strict=True):
            se = sd / math.sqrt(each)
            width = max(-math.log10(margin) / se - self.z * math.sqrt(2), 0) / alone
            means = (shifts + np.array([0.5, -0.5, 0]) * math.log10(ratio) / se)[:, :count] / alone
            passes = np.zeros(len(shifts))
            for lot in range(count):
                start = (means[:, [lot]] - np.delete(means, lot, axis=1))[..., None] + lowest
                passes += (special.ndtr(start + width) - special.ndtr(start)).prod(axis=1) @ lowest_weights
            all_pass *= passes**repeat
        return float(all_pass @ weights / weights.sum())

    def vaccine_arm(self, control: int) -> int:
        return math.ceil(control * self.allocation - 1e-9)

    def power(self, evaluable: int) -> float:
        """The chance that every test passes, with so many evaluable in the control arm or in each lot."""
        if self.lots and self.margin is not None:
            return self._lot_power(evaluable, self.margin)
        drifts = np.array(self._drifts(self.vaccine_arm(evaluable), evaluable))[:, None]
        factor, weights = _normal_grid(401)
        given_factor = special.ndtr((drifts + math.sqrt(self.correlation) * factor) / math.sqrt(1 - self.correlation))
        return float(given_factor.prod(axis=0) @ weights)

    def to_enrol(self, evaluable: int) -> int:
        return math.ceil(evaluable / (1 - self.not_evaluable) - 1e-9)


def _each(values: Sequence[str]) -> str:
    return values[0] if len(set(values)) == 1 else f"{listing(values)}, by assay"


@dataclass(frozen=True, eq=False, repr=False)
class BridgingSize(Result):
    """`participants_per_arm` are to be enrolled in each arm or lot or, with unequal arms, in the control arm.

    Of those, `evaluable_per_arm` are expected to be evaluable, and give the `power`.
    """

    assumptions: Assumptions
    participants_per_arm: int
    evaluable_per_arm: int
    power: float

    title = "Sample size for immunogenicity"
    unblinded = False

    @property
    def vaccine_participants(self) -> int:
        return self.assumptions.vaccine_arm(self.participants_per_arm)

    @property
    def participants(self) -> int:
        """In all."""
        lots, each = self.assumptions.lots, self.participants_per_arm
        return lots * each if lots else each + self.vaccine_participants

    def _in_arms(self, control: int, noun: str) -> str:
        vaccine = self.assumptions.vaccine_arm(control)
        if vaccine != control:
            return f"{counted(vaccine, noun)} in the vaccine arm and {whole(control)} in the control arm"
        return f"{counted(control, noun)} in each {'lot' if self.assumptions.lots else 'arm'}"

    def _claim(self) -> str:
        given = self.assumptions
        claim = text.claim(bool(given.lots), given.margin, given.response_margin)
        return claim if given.assays == 1 else f"{claim} for each of {given.assays} assays"

    def summary(self) -> str:
        return (
            f"With {self._in_arms(self.participants_per_arm, 'participant')}, {whole(self.participants)} in all, the "
            f"power to show {self._claim()} is {chance(self.power)}."
        )

    def sap_text(self) -> str:
        """The paragraph for the statistical analysis plan."""
        given, assumed = self.assumptions, []
        if given.margin is not None:
            ratio = "ratio of the highest lot's GMT to the lowest's" if given.lots else "GMT ratio"
            assumed.append(f"a standard deviation of the log10 titres of {_each(list(map(number, given.sd)))}")
            assumed.append(f"a true {ratio} of {_each(list(map(number, given.ratio)))}")
        if given.response_margin is not None:
            assumed.append(f"a seroresponse rate in the control arm of {_each(list(map(stated, given.response)))}")
            assumed.append(f"a true difference of {stated(given.response_difference)}")
        needs = text.requirements(
            bool(given.lots), given.margin, given.response_margin, given.min_ratio, 1 - 2 * given.alpha
        )
        scope = f", for each pair of the {given.lots} lots," if given.lots else ""
        sentences = [text.sentence(f"{self._claim()} will be declared if{scope} {needs}")]
        if given.assays * (bool(given.sd) + bool(given.response)) > 1:
            assumed.append(f"a correlation of {number(given.correlation)} between any two of the tests")
            sentences.append(text.CO_PRIMARY)
        method = "the normal approximation" + (", with Farrington and Manning's variance" if given.response else "")
        sentences.append(
            f"The calculation assumes {listing(assumed)}. By {method}, "
            f"{self._in_arms(self.evaluable_per_arm, 'evaluable participant')} give a power of {chance(self.power)} at "
            f"a one-sided alpha of {number(given.alpha)}."
        )
        enrolled = self._in_arms(self.participants_per_arm, "participant")
        allowance = f", to allow for {stated(given.not_evaluable)} who are not evaluable" if given.not_evaluable else ""
        sentences.append(f"The trial will enrol {enrolled}, {whole(self.participants)} in all{allowance}.")
        return " ".join(sentences)

    def rows(self) -> Table:
        data = {key: [value] for key, value in self.fields().items() if not isinstance(value, Sequence | Mapping)}
        columns = [
            Column("Participants", "participants", whole),
            Column("In each lot" if self.assumptions.lots else "Vaccine arm", "vaccine_participants", whole),
            *([] if self.assumptions.lots else [Column("Control arm", "participants_per_arm", whole)]),
            Column("Power", "power", chance),
        ]
        return Table("", data, columns)

    def tables(self) -> Sequence[Table]:
        return []  # the summary gives the one row whole

    def notes(self) -> Sequence[str]:
        notes = [f"Text for the statistical analysis plan (SAP): {self.sap_text()}"]
        if (sd := max(self.assumptions.sd, default=0)) > _LARGE_SD:
            notes.append(
                f"An SD of {number(sd)} is large for log10 titres. If it is of natural logs, give "
                f"{option('sd', number(sd / math.log(10), 3))}; if of log2, {number(sd * math.log10(2), 3)}."
            )
        return notes

    def methods(self) -> Sequence[str]:
        return [self.sap_text()]

    def fields(self) -> Mapping[str, Any]:
        keys = ("participants_per_arm", "power", "evaluable_per_arm", "vaccine_participants", "participants")
        given = {"assumptions": asdict(self.assumptions), "sap_text": self.sap_text()}
        return {key: getattr(self, key) for key in keys} | given


def _for_each_assay(values: Mapping[str, list[float]], assays: int | None) -> tuple[int, dict[str, list[float]]]:
    """The number of assays, and each option that was given with a value for every one."""
    count = checks.count(
        "assays", max(map(len, values.values())) if assays is None else assays, least=1, most=MAX_SIZED_ASSAYS
    )
    for key, given in values.items():
        if len(given) not in (0, 1, count):
            raise InputError(
                f"{key} has {len(given)} values for {counted(count, 'assay')}", "give one, or one for each", key
            )
    return count, {key: given * count if len(given) == 1 else given for key, given in values.items()}


def _require_possible(given: Assumptions) -> None:
    """Refuse assumptions that conflict, or under which no size gives the power."""
    if not given.sd and (given.margin is not None or not given.response):
        raise InputError(
            f"give {option('sd')} for a GMT ratio, {option('response')} for a seroresponse, or both", field="sd"
        )
    if given.response_margin is not None and not given.response:
        raise InputError(f"{option('response_margin')} needs {option('response')}", field="response")
    if given.lots and (given.response or given.min_ratio or given.allocation != 1):
        raise InputError("lots are sized equally, and on their GMT ratios alone", field="lots")
    if not 0 <= given.correlation <= MOST_CORRELATION:
        raise InputError(
            f"correlation is {given.correlation:g}", f"it must be from 0 to {MOST_CORRELATION}", "correlation"
        )
    if not 0 <= given.not_evaluable < 1:
        raise InputError("not_evaluable must be at least 0% and below 100%", field="not_evaluable")
    if given.alpha >= 0.5:
        raise InputError(f"alpha is {given.alpha:g}", "it is one-sided, and must be below 0.5", "alpha")
    if not all(0 < rate + given.response_difference < 1 for rate in given.response):
        raise InputError("the vaccine arm's response must be above 0% and below 100%", field="response_difference")


@public(group={"sd": "GMT ratio", "response": "Seroresponse", "assays": "The trial"})
def size(
    *,
    sd: float | Sequence[float] | None = None,
    ratio: Ratio | Sequence[Ratio] = 1,
    margin: Ratio | None = None,
    min_ratio: Ratio | None = None,
    response: Percent | Sequence[Percent] | None = None,
    response_difference: Percent = 0,
    response_margin: Percent | None = None,
    assays: int | None = None,
    correlation: float = 0,
    lots: int | None = None,
    allocation: Ratio = 1,
    not_evaluable: Percent = 0,
    alpha: Percent = DEFAULT_ALPHA,
    power: Percent | None = None,
    participants: int | None = None,
) -> BridgingSize:
    """The sample size or the power of an immunobridging or lot-consistency trial.

    Args:
        sd: The standard deviation of the log10 titres (divide one of natural logs by 2.303): one value, or one for each
            assay.
        ratio: The true GMT ratio (not the allocation): one value, or one for each assay. For lots it is the highest to
            the lowest, with a third midway.
        margin: The non-inferiority margin, which the GMT ratio's lower limit must exceed: 0.67 unless given, or 2/3
            for lots.
        min_ratio: The minimum point estimate of the GMT ratio, such as 0.8, if the protocol has one.
        response: The true seroresponse in the control arm: one value, or one for each assay.
        response_difference: The vaccine arm's true seroresponse minus the control arm's.
        response_margin: The difference that the lower limit must exceed: -10% unless given.
        assays: The number of co-primary assays, all of which must meet the criteria.
        correlation: The correlation between any two of the tests. A lower one needs more participants.
        lots: Size a test of the consistency of so many lots, 2 or 3.
        allocation: Participants in the vaccine arm for each one in the control arm, such as 2 or 2:1.
        not_evaluable: The share of participants who will not be evaluable, through dropout or otherwise.
        alpha: The one-sided type I error of each test; 0.025 goes with a two-sided 95% interval.
        power: The probability wanted that every test meets its criterion: 90% unless given.
        participants: The participants enrolled in each arm, or in the control arm; gives their power.

    Returns:
        The `participants_per_arm`, their `power`, and the paragraph for the statistical analysis plan, as `sap_text()`.

    Examples:
        >>> size(sd=0.45, assays=20, correlation=0.5).participants_per_arm
        249
    """
    if any(":" in str(value) for value in codes(ratio)):  # elsewhere, ratio is the allocation
        problem = f"{option('ratio')} is the true GMT ratio here, such as 0.9"
        raise InputError(problem, f"for unequal allocation, give {option('allocation', '2:1')}", "ratio")
    count, values = _for_each_assay(
        {
            "sd": [checks.amount("sd", value) for value in codes(sd)],
            "ratio": [checks.amount("ratio", value) for value in codes(ratio)],
            "response": [percent.probability("response", value) for value in codes(response)],
        },
        assays,
    )
    if margin is None and (values["sd"] or min_ratio is not None):
        margin = DEFAULT_MARGIN if lots is None else settings.LOT_MARGIN
    if response_margin is None and values["response"]:
        response_margin = DEFAULT_RESPONSE_MARGIN
    given = Assumptions(
        assays=count,
        sd=values["sd"],
        ratio=values["ratio"],
        margin=None if margin is None else settings.ratio_margin(margin, lots=lots is not None),
        min_ratio=None if min_ratio is None else checks.amount("min_ratio", min_ratio),
        response=values["response"],
        response_difference=percent.fraction("response_difference", response_difference),
        response_margin=None if response_margin is None else settings.response_margin(response_margin),
        correlation=percent.fraction("correlation", correlation),
        lots=None if lots is None else checks.count("lots", lots, least=2, most=3),
        allocation=checks.amount("allocation", allocation),
        not_evaluable=percent.fraction("not_evaluable", not_evaluable),
        alpha=percent.probability("alpha", alpha),
    )
    _require_possible(given)
    if participants is not None:
        if power is not None:
            raise InputError(f"give either {option('participants')} or {option('power')}", field="participants")
        enrolled = checks.count("participants", participants, least=2, most=MAX_PER_ARM)
        evaluable = max(math.floor(enrolled * (1 - given.not_evaluable) + 1e-9), 1)
        return BridgingSize(given, enrolled, evaluable, given.power(evaluable))
    wanted = percent.probability("power", DEFAULT_POWER if power is None else power)
    if given.power(MAX_PER_ARM) < wanted:
        problem = f"even {MAX_PER_ARM:,} participants an arm would not give a power of {stated(wanted)}"
        hints = [] if given.lots else list(text.reversed_margins(given.margin, given.response_margin))
        remedy = "; ".join(["the true ratio and difference must lie well clear of their margins", *hints])
        raise InputError(problem, remedy, "margin")
    evaluable = first_true(lambda people: given.power(people) >= wanted, 2, MAX_PER_ARM, guess=256)
    return BridgingSize(given, given.to_enrol(evaluable), evaluable, given.power(evaluable))
