"""The distribution of the split at each true VE."""

import numpy as np

from casesplit.charts import theme
from casesplit.charts.by_ve import distributions
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    return distributions(explanation, np.arange(explanation.cases + 1), "Cases in the vaccine arm", explanation.title)
