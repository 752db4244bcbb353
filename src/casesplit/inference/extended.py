"""An analysis with its pooling and its sensitivity to the prior attached, as one result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from casesplit.core.content import Detail
from casesplit.core.defaults import DEFAULT_SPREAD
from casesplit.core.errors import InputError, option
from casesplit.core.options import public
from casesplit.core.percent import Percent
from casesplit.core.result import Combined, Result
from casesplit.core.table import Table
from casesplit.inference.analysis import Analysis

if TYPE_CHECKING:
    from casesplit.inference.table import TableAnalysis  # it would load polars for two counts


class Extended(Combined):
    """What was asked for on top of the analysis gives the main tables, the default chart and the saved table."""

    def summary(self) -> str:
        """The pooled result takes the place of the count of rows that exceed the null."""
        parts = self.extras.values() if "pooled" in self.extras else self.parts
        return " ".join(part.summary() for part in parts)

    def tables(self) -> Sequence[Table]:
        asked_for = [table for extra in self.extras.values() for table in extra.tables()]
        return [*(table.as_detail() for table in self.main.tables()), *asked_for]

    def notes(self) -> Sequence[str]:
        """Each note once. It is a detail only if it is one for every part that has it."""
        notes = [note for part in self.parts for note in part.notes()]
        needed = {note for note in notes if not isinstance(note, Detail)}
        return [str(note) if note in needed else note for note in dict.fromkeys(notes)]

    def charts(self) -> list[str]:
        return [name for part in (*self.extras.values(), self.main) for name in part.charts()]

    def rows(self) -> Table:
        return next(iter(self.extras.values())).rows()


@public(group={"sensitivity": "Sensitivity", "pool": "Pooling a table"})
def extended(
    result: "Analysis | TableAnalysis",
    *,
    sensitivity: bool = False,
    priors: str | Sequence[str] = (),
    certainty: Percent | None = None,
    pool: str | Sequence[str] | None = None,
    without: str | Sequence[str] = (),
    spread: float = DEFAULT_SPREAD,
) -> Result:
    """Attach what `sensitivity` and `pool` give.

    Args:
        result: The analysis of one split, or of a table.
        sensitivity: Repeat the analysis under several priors, and find the tipping point: how sceptical a prior must
            be to overturn the conclusion. Under a prior from earlier trials, also vary the weight on them.
        priors: Your own priors for the sensitivity analysis.
        certainty: What the posterior probability that VE exceeds the null must exceed; 97.5% at a level of 95%.
        pool: Meta-analyse the rows of these groups, or of the whole table with all. No participant may be in two of
            the rows. It gives the fixed-effect and random-effects estimates, and a test of heterogeneity.
        without: The labels of rows to leave out of the pooling, such as a total.
        spread: The scale of the half-normal prior on tau, the standard deviation of log(1 - VE) between rows.
    """
    extras: dict[str, Result] = {}
    if pool is not None or without or spread != DEFAULT_SPREAD:
        if isinstance(result, Analysis) or pool is None:
            raise InputError(
                f"pooling needs a table of counts, and {option('pool')} to say which rows to pool", field="pool"
            )
        from casesplit.inference.pooling.pool import pool_rows

        extras["pooled"] = pool_rows(result, pool, without=without, spread=spread)
    if sensitivity or priors or certainty is not None:
        from casesplit.inference.sensitivity import sensitivity_of, sensitivity_of_rows

        if isinstance(result, Analysis):
            extras["sensitivity"] = sensitivity_of(result, priors=priors, certainty=certainty)
        else:
            labels = result.table.labels.to_list()
            extras["sensitivity"] = sensitivity_of_rows(result.analysis, labels, priors=priors, certainty=certainty)
    return Extended(result, extras) if extras else result
