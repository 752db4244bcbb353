"""Prior and posterior on the scale of the vaccine share of cases."""

import numpy as np

from casesplit.charts import theme
from casesplit.charts.posterior import density_chart
from casesplit.core.arrays import Floats
from casesplit.core.scales import control_share_from_ve, share_from_ve, ve_from_share
from casesplit.inference.analysis import Analysis


def draw(analysis: Analysis) -> theme.Chart:
    ratio = analysis.split.ratio

    def stretch(ve: Floats) -> Floats:
        return 1 / (share_from_ve(ve, ratio) * control_share_from_ve(ve, ratio))

    grid = ve_from_share(np.linspace(0, 0.9999, 501), ratio)
    return density_chart(analysis, grid, "Vaccine share of cases", lambda ve: share_from_ve(ve, ratio), stretch)
