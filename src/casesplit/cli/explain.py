"""casesplit explain"""

import casesplit as cs
from casesplit.cli.options import Percent, Percents
from casesplit.cli.output import TERMINAL, Output


def explain(
    *,
    cases: int = 100,
    ve: Percents = ("0%", "50%", "75%", "90%"),
    observed: int | None = None,
    ratio: float = 1,
    prior: str = "pessimistic",
    level: Percent = "95%",
    null: Percent = "30%",
    trials: int | None = None,
    seed: int = 1,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    cases
        The cases in both arms together.
    ve
        The true VEs to show; by default 0% 50% 75% 90%.
    observed
        A count of vaccine cases to mark on the charts.
    ratio
        Vaccine exposure over control exposure.
    prior
        The prior for Bayes' rule; see casesplit prior --help.
    level
        The level of the intervals.
    null
        The VE that the trial must rule out.
    trials
        Draw the charts from this many simulated trials, and show them converge on the exact answer.
    seed
        The seed of the simulation.
    """
    output.deliver(
        cs.explain(
            cases, ve=ve, observed=observed, ratio=ratio, prior=prior, level=level, null=null, trials=trials, seed=seed
        )
    )
