"""The chance of every split at every VE."""

from casesplit.charts import theme
from casesplit.charts.split_map import split_map
from casesplit.core.rounding import counted
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    trials = explanation.trials
    source = f" From {counted(trials, 'simulated trial')} in each row." if trials else ""
    return split_map(
        explanation,
        explanation.likelihood_map(),
        "Chance of\nthe split",
        "From the true VE to the split",
        f"Read across: each row is the distribution of the split at that VE.{source}",
    )
