"""The credible interval under each prior of the panel."""

import numpy as np

from casesplit.charts import theme
from casesplit.charts.forest import Row, Series, forest_of
from casesplit.core.rounding import number, stated, versus, yes_no
from casesplit.inference.sensitivity import Sensitivity


def draw(result: Sensitivity) -> theme.Chart:
    data, own = result.rows().data, result.panel[0]
    rows = [
        Row(prior, "Other priors" if index else "Your prior", yes_no(conflict))
        for index, (prior, conflict) in enumerate(zip(data["prior"], data["conflict"], strict=True))
    ]
    figures = [data[key].copy() for key in ("median", "lower", "upper")]
    for point in result.tipping_points:
        if 0 < point.count < np.inf:
            rows.append(
                Row(f"Centred on VE {stated(point.ve)}, worth {number(point.count, 3)} cases", "Tipping points", "")
            )
            credible = result.at(point).credible
            for values, value in zip(figures, (credible.median, credible.lower, credible.upper), strict=True):
                values.append(value)
    return forest_of(
        rows,
        [Series(f"Posterior median and {own.credible.name}", *map(np.array, figures))],
        result.null,
        title=f"{versus(int(own.split.vaccine), int(own.split.control))} cases under each prior",
        caveat=own.efficacy.caveat,
        remark_heading="Conflict with data",
    )
