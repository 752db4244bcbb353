"""Why the split carries the evidence: its distribution at each true VE, and the same turned round by Bayes' rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from casesplit.core import checks
from casesplit.core.defaults import DEFAULT_LEVEL, DEFAULT_NULL
from casesplit.core.errors import InputError
from casesplit.core.options import Ratio, public
from casesplit.core.percent import Percent, efficacy, probability
from casesplit.core.result import Result
from casesplit.core.rounding import counted
from casesplit.core.table import Table
from casesplit.inference import explanation_text
from casesplit.inference.analysis import analyze
from casesplit.inference.prior_description import require_proper
from casesplit.inference.split_distributions import SplitDistributions
from casesplit.priors.base import Prior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior

MAX_EXPLAINED_CASES, MAX_VES, MAX_TRIALS = 10_000, 8, 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(SplitDistributions, Result):
    """How the cases can split at each true VE, with the charts that show why the method works."""

    @property
    def unblinded(self) -> bool:
        return self.observed is not None

    @property
    def title(self) -> str:
        return f"How {counted(self.cases, 'case')} can split"

    def summary(self) -> str:
        return explanation_text.summary(self)

    def rows(self) -> Table:
        return explanation_text.rows(self)

    def notes(self) -> Sequence[str]:
        return explanation_text.notes(self)

    def methods(self) -> Sequence[str]:
        return explanation_text.methods(self)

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
        return [
            "splits",
            "difference",
            "likelihood",
            "bayes",
            "scales",
            "width",
            *(["convergence"] if self.trials else []),
        ]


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
        ratio: Vaccine exposure over control exposure.
        prior: The prior for Bayes' rule.
        level: The level of the intervals.
        null: The VE that the trial must rule out.
        trials: Draw the charts from this many simulated trials, and show them converge on the exact answer.
        seed: The seed of the simulation.

    Returns:
        A row for each true VE, and the charts of the distributions behind the method.

    Examples:
        >>> explain(100).rows().data["likeliest_difference"]
        array([ 0, 34, 60, 82])
    """
    total, ratio = checks.count("cases", cases, least=1, most=MAX_EXPLAINED_CASES), checks.amount("ratio", ratio)
    values = np.unique([efficacy("ve", value, perfect=True) for value in np.ravel(np.array(ve, dtype=object))])
    if not 1 <= values.size <= MAX_VES:
        raise InputError(f"ve has {values.size} values; give 1 to {MAX_VES}")
    chosen, level, null = parse_prior(prior), probability("level", level), efficacy("null", null)
    require_proper(chosen)
    seen = None
    if observed is not None:
        vaccine = checks.count("the observed count of vaccine cases", observed, most=total)
        seen = analyze(vaccine, total - vaccine, ratio=ratio, prior=chosen, level=level, null=null)
    runs = None if trials is None else checks.count("trials", trials, least=1, most=MAX_TRIALS)
    return Explanation(total, values, ratio, chosen, level, null, seen, runs, checks.count("seed", seed))
