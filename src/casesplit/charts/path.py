"""The path of the split through the bounds."""

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.charts.bounds import STYLES, bound_layers, series_layers
from casesplit.core.rounding import versus
from casesplit.monitoring.monitor import Monitoring

OBSERVED, HARM = "Observed", "Harm at or above"


def draw(run: Monitoring) -> theme.Chart:
    looks, look = run.looks, run.deciding_look
    styles = {OBSERVED: (theme.INK, "circle"), **STYLES}
    layers = []
    if run.harm_bounds is not None and looks.harm is None:
        styles[HARM] = (theme.PURPLE, "diamond")
        kept = run.harm_bounds <= looks.cases
        layers += series_layers({"cases": looks.cases[kept], "vaccine": run.harm_bounds[kept]}, HARM, styles, 0)
    path = {"cases": np.append(0, looks.cases), "vaccine": np.append(0, looks.vaccine)}
    layers += [*bound_layers(run.bounds, styles), *series_layers(path, OBSERVED, styles, 0)]
    ahead = " Bounds beyond the last look are projected." if run.tested < len(run.bounds) else ""
    subtitle = f"Look {look + 1}, {versus(looks.vaccine[look], looks.control[look])}: {run.decision}.{ahead}"
    title = theme.title("The split's path through the bounds", subtitle)
    return alt.layer(*layers).properties(width=theme.WIDTH, height=theme.HEIGHT, title=title)
