"""The look that all charts share."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import altair as alt
import numpy as np

from casesplit.core.table import printable, shortened

Chart: TypeAlias = Any  # any top-level Altair chart

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY, FAINT = "#222222", "#6B6B6B", "#E6E6E6"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK, GREY]
DASHED = [5, 4]
WIDTH, HEIGHT = 560, 300
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"


def data(columns: Mapping[str, Any]) -> Any:
    """A chart's rows, from columns. Every column ends up in the saved file, so pass only what is drawn."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return printable(shortened(value))
        return None if isinstance(value, float) and not np.isfinite(value) else value

    lists = [values.tolist() if isinstance(values, np.ndarray) else list(values) for values in columns.values()]
    return {"values": [dict(zip(columns, map(cell, row), strict=True)) for row in zip(*lists, strict=True)]}


def title(text: str, *subtitles: str) -> alt.Title:
    return alt.Title(printable(text), subtitle=[printable(line) for line in subtitles])


def percent_axis(**options: Any) -> alt.Axis:
    return alt.Axis(format=".4~%", **options)


def themed(chart: Chart) -> Chart:
    return chart.configure(
        font=FONT,
        background="white",
        padding=14,
        view={"stroke": None},
        range={"category": PALETTE},
        title={
            "anchor": "start",
            "fontSize": 15,
            "color": INK,
            "subtitleColor": GREY,
            "subtitleFontSize": 12,
            "offset": 12,
        },
        axis={
            "labelFontSize": 11,
            "titleFontSize": 12,
            "titleFontWeight": "normal",
            "titlePadding": 8,
            "grid": False,
            "gridColor": FAINT,
            "domainColor": GREY,
            "tickColor": GREY,
        },
        legend={"orient": "bottom", "labelFontSize": 12, "titleFontWeight": "normal", "labelLimit": 400},
        header={"labelFontSize": 12, "titleFontSize": 12},
        text={"fontSize": 12, "color": INK},
    )
