"""casesplit prior"""

import casesplit as cs
from casesplit.cli.options import Percent
from casesplit.cli.output import TERMINAL, Output


def prior(
    spec: str = "pessimistic",
    /,
    *,
    ratio: float = 1,
    level: Percent = "95%",
    null: Percent = "30%",
    cases: int = 100,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    spec
        pessimistic, pfizer, uniform, jeffreys or uniform_ve; or a call in quotes: `beta(0.7, 1)`,
        `beta(ve=30%, count=10)`, `beta(1.5, 10, min_ve=0)`, `uniform_ve(-50%, 100%)`, `normal(0, 1)`,
        `student_t(3, 0, 1)`, `quantiles(5%=0%, 50%=60%, 95%=90%)`, `robust(8, 162)` or
        `mixture(80% * beta(9, 87), 20% * uniform)`.
    ratio
        Vaccine exposure over control exposure.
    level
        The level of the intervals.
    null
        The VE to give the chance of exceeding.
    cases
        The number of cases whose split to predict.
    """
    output.deliver(cs.prior(spec, ratio=ratio, level=level, null=null, cases=cases))
