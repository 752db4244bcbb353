"""casesplit decode"""

import casesplit as cs
from casesplit.cli.options import DEFAULT_ANALYSIS, AnalysisOptions, Percent
from casesplit.cli.output import TERMINAL, Output


def decode(
    *,
    cases: int,
    ve: Percent | None = None,
    above: Percent | None = None,
    below: Percent | None = None,
    ratio: float = 1,
    analysis: AnalysisOptions = DEFAULT_ANALYSIS,
    output: Output = TERMINAL,
) -> None:
    """
    Parameters
    ----------
    cases
        The cases in both arms together.
    ve
        The reported VE, with the digits that were printed: 95% and 95.0% differ.
    above
        A VE that the result is said to exceed.
    below
        A VE that the result is said to fall short of.
    ratio
        Vaccine exposure over control exposure.
    """
    output.deliver(cs.decode(cases, ve=ve, above=above, below=below, ratio=ratio, **analysis.keywords()))
