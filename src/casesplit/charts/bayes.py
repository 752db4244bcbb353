"""The map of splits and VEs turned into posteriors by Bayes' rule."""

from textwrap import shorten

import altair as alt

from casesplit.charts import theme
from casesplit.charts.split_map import split_map
from casesplit.core.rounding import counted, percent, percent_range
from casesplit.inference.explanation import Explanation


def draw(explanation: Explanation) -> theme.Chart:
    trials, seen, bands = explanation.trials, explanation.observed, explanation.bands
    lines = [
        f"Read down: each column is the posterior after that split. VEs below {percent(bands[0], 0)} are not drawn.",
        shorten(f"Prior: {explanation.prior}.", 60)
        + (f" From {counted(trials, 'trial')} simulated from it." if trials else ""),
    ]
    if seen:
        lines.append(f"Orange: the {seen.credible.name}, {percent_range(seen.credible.lower, seen.credible.upper)}.")
    legend = f"Chance of each\n{100 * (bands[1] - bands[0]):.2g}-point band"
    chart = split_map(explanation, explanation.posterior_map(), legend, "From the split back to the VE", *lines)
    if seen:
        limits = {
            "x": [int(seen.split.vaccine)],
            "y": [max(seen.credible.lower, bands[0])],
            "y2": [max(seen.credible.upper, bands[0])],
        }
        interval = alt.Chart(theme.data(limits)).mark_rule(color=theme.ORANGE, strokeWidth=3.5)
        chart = chart.copy()
        chart.layer = [*chart.layer, interval.encode(x="x:Q", y="y:Q", y2="y2:Q")]
    return chart
