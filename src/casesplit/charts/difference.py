"""The distribution of the difference between the arms at each true VE."""

import numpy as np

from casesplit.charts import theme
from casesplit.charts.by_ve import distributions
from casesplit.core.rounding import counted
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    cases = explanation.cases
    title = f"The difference between the arms after {counted(cases, 'case')}"
    return distributions(explanation, cases - 2 * np.arange(cases + 1), "Control cases minus vaccine cases", title)
