"""A step curve with a band for each arm: what the charts of incidence, episodes and strains share."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np

from casesplit.charts import theme
from casesplit.core.arrays import Floats
from casesplit.core.rounding import whole

ARM_NAMES, ARM_COLOURS = ["Vaccine", "Control"], [theme.BLUE, theme.VERMILION]
_LINE = 17


def highest(values: Floats, upper: Floats, people: Any) -> float:
    """The band balloons as the last few leave, and would flatten the curves if it set the scale."""
    steady = people >= people.max(axis=1, keepdims=True) / 10
    return 1.08 * float(max(np.nanmax(upper[steady], initial=0), np.nanmax(values, initial=0))) or 1.0


def layers(time: Floats, curves: Sequence[Floats], horizontal: alt.X, **vertical: Any) -> list[theme.Chart]:
    """`curves` are the values, lower limits and upper limits, with a row for each arm. `vertical` is for that axis."""
    shown = ~np.isnan(curves[0])
    columns = {key: values[shown] for key, values in zip(("value", "lower", "upper"), curves, strict=True)}
    columns |= {"time": np.tile(time, (2, 1))[shown], "arm": np.repeat(ARM_NAMES, shown.sum(axis=1))}
    legend = alt.Legend(title=None, orient="top-left", symbolType="stroke", symbolSize=400, symbolOpacity=1)
    base = alt.Chart(theme.data(columns))
    return [
        *(
            base.transform_filter(alt.datum.arm == arm)
            .mark_area(interpolate="step-after", color=colour, opacity=0.16, clip=True)
            .encode(horizontal, alt.Y("lower:Q", **vertical), y2="upper:Q")
            for arm, colour in zip(ARM_NAMES, ARM_COLOURS, strict=True)
        ),
        base.mark_line(interpolate="step-after", strokeWidth=1.8).encode(
            horizontal,
            alt.Y("value:Q", **vertical),
            alt.Color("arm:N", legend=legend).scale(domain=ARM_NAMES, range=ARM_COLOURS),
            alt.StrokeDash("arm:N", legend=legend).scale(domain=ARM_NAMES, range=[[1, 0], [6, 2]]),
        ),
    ]


def time_axis(title: str, marks: Floats, last: float) -> alt.X:
    axis = alt.Axis(values=marks.tolist(), format=",.6~g", labelFlush=False)
    return alt.X("time:Q", title=title, axis=axis).scale(domain=[marks[0], last], nice=False)


def counts_beneath(marks: Floats, blocks: Mapping[str, Any], horizontal: alt.X) -> list[theme.Chart]:
    """Each block has a row of counts for each arm."""
    margin, found = -58 - 3.4 * max(len(whole(counts.max())) for counts in blocks.values()), []

    def label(words: str, y: float, **style: Any) -> theme.Chart:
        layer = alt.Chart(theme.data({"text": [words]})).mark_text(align="left", fontSize=11, **style)
        return layer.encode(text="text:N", x=alt.value(margin), y=alt.value(y))

    for block, (heading, counts) in enumerate(blocks.items()):
        y = theme.HEIGHT + 54 + block * 3.3 * _LINE
        found.append(label(heading, y, fontWeight="bold"))
        for row, (arm, colour) in enumerate(zip(ARM_NAMES, ARM_COLOURS, strict=True)):
            figures = alt.Chart(theme.data({"time": marks, "text": map(whole, counts[row])})).mark_text(fontSize=11)
            at = y + (row + 1) * _LINE
            found += [label(arm, at, color=colour), figures.encode(horizontal, text="text:N", y=alt.value(at))]
    return found
