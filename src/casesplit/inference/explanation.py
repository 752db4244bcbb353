"""Why the split carries the evidence: its distribution at each true VE, and the same turned round by Bayes' rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casesplit.core import binomial, checks
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.defaults import DEFAULT_LEVEL, DEFAULT_NULL
from casesplit.core.errors import InputError
from casesplit.core.options import Ratio, public
from casesplit.core.percent import Percent, efficacy, probability
from casesplit.core.result import Result
from casesplit.core.rounding import counted, number, percent, stated, versus, whole
from casesplit.core.scales import share_from_ve
from casesplit.core.table import Column, Table
from casesplit.inference.analysis import Analysis, analyze
from casesplit.inference.posterior.distribution import central_counts
from casesplit.inference.posterior.update import posterior
from casesplit.inference.prior_description import require_proper
from casesplit.priors.base import Prior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior

_MAP_BANDS, _MAP_SPLITS = 60, 120
MAX_EXPLAINED_CASES, MAX_VES, MAX_TRIALS = 10_000, 8, 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """How the cases can split at each true VE, with the charts that show why the method works.

    With `trials`, the distributions and maps also come from that many simulated trials.
    """

    cases: int
    ve: Floats
    ratio: float
    prior: Prior
    level: float
    null: float
    observed: Analysis | None
    trials: int | None
    seed: int

    @cached_property
    def exact(self) -> Floats:
        """The probability of each vaccine count, with a row for each VE."""
        return floats([binomial.pmf(self.cases, share) for share in share_from_ve(self.ve, self.ratio)])

    @cached_property
    def simulated(self) -> Floats | None:
        return None if self.trials is None else self._frequencies(self._draws)

    @cached_property
    def convergence(self) -> tuple[Ints, Floats]:
        """Growing numbers of trials and, for each VE, the largest gap between simulated and exact probabilities."""
        sizes = np.unique(np.geomspace(1, self.trials or 1, 40).round().astype(np.int64))
        gaps = [np.abs(self._frequencies(self._draws[:, :size]) - self.exact).max(axis=1) for size in sizes]
        return sizes, floats(gaps).T

    @property
    def bands(self) -> Floats:
        """The edges of the maps' bands of VE."""
        lowest = min(self.ve.min(), self.null, self.observed.credible.median if self.observed else 0)
        return np.linspace(max(np.floor(min(lowest, -0.2) * 5) / 5, -5), 1, _MAP_BANDS + 1)

    @property
    def mapped_counts(self) -> Ints:
        """The vaccine counts that the maps show: all of them, or an even selection."""
        return np.arange(0, self.cases + 1, math.ceil(self.cases / _MAP_SPLITS))

    def likelihood_map(self) -> Floats:
        """The probability of each split (columns) at the middle of each band of VE (rows)."""
        shares = share_from_ve((self.bands[:-1] + self.bands[1:]) / 2, self.ratio)
        if self.trials is None:
            return floats([binomial.pmf(self.cases, share)[self.mapped_counts] for share in shares])
        random = np.random.default_rng([self.seed, 1])
        rows = [self._frequencies(random.binomial(self.cases, share, (1, self.trials)))[0] for share in shares]
        return floats(rows)[:, self.mapped_counts]

    def posterior_map(self) -> Floats:
        """The probability of each band of VE (rows) given each split (columns); NaN for a split never simulated."""
        counts = self.mapped_counts
        if self.trials is None:
            posteriors = posterior(self.prior, counts, self.cases - counts, self.ratio)
            return floats(np.diff([posteriors.prob_at_most(ve_edge) for ve_edge in self.bands], axis=0).clip(0))
        random = np.random.default_rng([self.seed, 2])
        ve = posterior(self.prior, 0, 0, self.ratio).quantile(random.random(self.trials))
        vaccine = random.binomial(self.cases, share_from_ve(ve, self.ratio))
        tally = np.histogram2d(ve, vaccine, [self.bands, np.arange(self.cases + 2)])[0]
        with np.errstate(invalid="ignore"):
            return floats(tally[:, counts] / np.bincount(vaccine, minlength=self.cases + 1)[counts])

    def widths(self) -> tuple[Ints, Floats]:
        """Numbers of cases and, for each VE, the width of the credible interval at the expected split."""
        sizes = np.geomspace(min(10, self.cases), max(1000, 2 * self.cases), 50).round().astype(np.int64)
        sizes = np.union1d(sizes, [self.cases])
        vaccine = np.outer(share_from_ve(self.ve, self.ratio), sizes)
        interval = posterior(self.prior, vaccine, sizes - vaccine, self.ratio).interval(self.level)
        return sizes, interval.upper - interval.lower

    @cached_property
    def _draws(self) -> Ints:
        shares = share_from_ve(self.ve, self.ratio)[:, None]
        return np.random.default_rng([self.seed, 0]).binomial(self.cases, shares, (self.ve.size, self.trials or 0))

    def _frequencies(self, draws: Ints) -> Floats:
        """For each row of simulated vaccine counts, the share of its trials that gave each count."""
        return floats([np.bincount(row, minlength=self.cases + 1) / row.size for row in draws])

    @property
    def unblinded(self) -> bool:
        return self.observed is not None

    @property
    def title(self) -> str:
        return f"How {counted(self.cases, 'case')} can split"

    def summary(self) -> str:
        likeliest = [versus(count, self.cases - count) for count in self.exact.argmax(axis=1)]
        ends = dict.fromkeys(f"{likeliest[index]} at a VE of {stated(self.ve[index])}" for index in (0, -1))
        text = (
            "The probability that a case is in the vaccine arm depends on VE and the allocation, and not on the number "
            f"of participants. The likeliest case split is {' and '.join(ends)}. An analysis reasons the other "
            "way, from the split that was observed to the VE."
        )
        return f"{text} {self.observed.summary()}" if self.observed else text

    def rows(self) -> Table:
        """At each true VE: the likeliest split, the central range of splits, and the power to rule out the null."""
        likeliest = self.exact.argmax(axis=1)
        counts = np.arange(self.cases + 1)
        fewest, _, most = np.transpose([central_counts(row, self.level) for row in self.exact])
        prob_at_most_null = posterior(self.prior, counts, self.cases - counts, self.ratio).prob_at_most(self.null)
        data = {
            "ve": self.ve,
            "share": share_from_ve(self.ve, self.ratio),
            "likeliest_vaccine_cases": likeliest,
            "likeliest_control_cases": self.cases - likeliest,
            "likeliest_difference": self.cases - 2 * likeliest,
            "lower_vaccine_cases": fewest,
            "upper_vaccine_cases": most,
            "prob_rules_out_null": self.exact @ (prob_at_most_null < (1 - self.level) / 2),
        }
        columns = [
            Column("True VE", "ve", stated),
            Column("Expected vaccine share", "share", percent),
            Column("Likeliest split", ("likeliest_vaccine_cases", "likeliest_control_cases"), versus),
            Column("Control minus vaccine", "likeliest_difference", whole),
            Column(
                f"Vaccine cases, central {stated(self.level)}",
                ("lower_vaccine_cases", "upper_vaccine_cases"),
                lambda lower, upper: f"{whole(lower)} to {whole(upper)}",
            ),
            Column(f"Probability of ruling out {stated(self.null)}", "prob_rules_out_null", percent),
        ]
        if self.simulated is not None:
            data["largest_gap"] = np.abs(self.simulated - self.exact).max(axis=1)
            columns.append(Column("Largest simulation error", "largest_gap", lambda gap: number(gap, 2)))
        return Table("At each true VE", data, columns)

    def notes(self) -> Sequence[str]:
        notes = [
            f"The exposure ratio is {number(self.ratio)}. A trial rules out {stated(self.null)} when its "
            f"{stated(self.level)} credible interval, under the prior {self.prior}, lies above that.",
        ]
        if self.trials:
            notes.append(
                "The simulation error is the difference between a split's exact probability and its frequency in "
                f"{counted(self.trials, 'simulated trial')} at each VE (seed {self.seed})."
            )
        return notes

    def methods(self) -> Sequence[str]:
        text = (
            f"The vaccine count among {counted(self.cases, 'case')} was taken as binomial with probability "
            f"r(1 - VE) / (1 + r(1 - VE)), at an exposure ratio r of {number(self.ratio)}. "
            f"{self.prior.definition()}"
        )
        if self.trials:
            text += (
                f" For illustration, {counted(self.trials, 'trial')} were simulated at each VE, and as many with VE "
                f"drawn from the prior (seed {self.seed})."
            )
        return [text]

    def fields(self) -> Mapping[str, Any]:
        return {
            "cases": self.cases,
            "exposure_ratio": self.ratio,
            "prior": self.prior.spec,
            "rows": self.rows().records(),
            "probabilities": self.exact,
            "observed": self.observed,
            "simulation": self.trials and {"trials": self.trials, "seed": self.seed, "frequencies": self.simulated},
        }

    def recipe(self) -> Mapping[str, str]:
        return {"Seed": str(self.seed)} if self.trials else {}

    def charts(self) -> Sequence[str]:
        charts = ["splits", "difference", "likelihood", "bayes", "scales", "width"]
        return [*charts, "convergence"] if self.trials else charts


@public()
def explain(
    cases: int = 100,
    *,
    ve: Percent | Sequence[Percent] = (0, 0.5, 0.75, 0.9),
    observed: int | None = None,
    ratio: Ratio = 1,
    prior: str | Prior = DEFAULT_PRIOR,
    level: Percent = DEFAULT_LEVEL,
    null: Percent = DEFAULT_NULL,
    trials: int | None = None,
    seed: int = 1,
) -> Explanation:
    """Show how the case split carries the evidence.

    Args:
        cases: The cases in both arms together.
        ve: The true VEs to show.
        observed: A count of vaccine cases to mark on the charts.
        ratio: The allocation ratio, vaccine to control, such as 2:1.
        prior: The prior for the posterior and the credible interval.
        level: The two-sided level of the intervals.
        null: The VE under the null hypothesis.
        trials: Draw the charts from this many simulated trials, and show them converge on the exact answer.
        seed: The seed of the simulation.

    Returns:
        A row for each true VE, and the charts of the distributions behind the method.

    Examples:
        >>> explain(100).rows().data["likeliest_difference"]
        array([ 0, 34, 60, 82])
    """
    total = checks.count("cases", cases, least=1, most=MAX_EXPLAINED_CASES)
    ratio = checks.amount("ratio", ratio)
    values = np.unique([efficacy("ve", value, perfect=True) for value in np.ravel(np.array(ve, dtype=object))])
    if not 1 <= values.size <= MAX_VES:
        raise InputError(f"ve has {values.size} values; give 1 to {MAX_VES}")
    prior = parse_prior(prior)
    level = probability("level", level)
    null = efficacy("null", null)
    require_proper(prior)
    seen = None
    if observed is not None:
        vaccine = checks.count("the observed count of vaccine cases", observed, most=total)
        seen = analyze(vaccine, total - vaccine, ratio=ratio, prior=prior, level=level, null=null)
    runs = None if trials is None else checks.count("trials", trials, least=1, most=MAX_TRIALS)
    return Explanation(total, values, ratio, prior, level, null, seen, runs, checks.count("seed", seed))
