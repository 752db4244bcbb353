"""Drawing a result, and saving the chart."""

import json
from collections.abc import Mapping
from html import escape
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casesplit.charts.fonts import missing_characters, report_missing, spelled_out
from casesplit.core.errors import InputError, choice
from casesplit.core.files import written
from casesplit.core.options import public
from casesplit.core.result import Result

if TYPE_CHECKING:
    from altair import TopLevelMixin

CHART_FORMATS = (".png", ".svg", ".pdf", ".html")
_PNG_SCALE = 3  # about 300 dots an inch at a journal's page width
# Each module of this folder, with the charts that it draws. The chart NAME is drawn by its function `draw_NAME`.
_CHARTS = {
    "forest": ("forest", "pooled", "sensitivity"),
    "posterior": ("posterior", "share", "observed", "comparison"),
    "prior": ("prior", "predicted", "tipping"),
    "explanation": ("splits", "difference", "likelihood", "bayes", "scales", "width", "convergence"),
    "boundaries": ("bounds", "path", "harm"),
    "power": ("power", "conditional_power", "sawtooth", "stopping", "estimation", "borrowing", "control_share"),
    "calendar": ("calendar", "trial_calendar", "claims", "grid"),
    "forecast": ("fan",),
    "incidence": ("incidence", "strains", "episodes", "episode_counts", "clusters", "waning"),
    "adverse_events": ("adverse_events", "risk_difference", "detection"),
    "reactions": ("reactions",),
    "surveillance": ("signal_bound", "signal_path", "signal_power"),
    "immunogenicity": ("gmt_ratios", "gmt", "reverse_cumulative"),
    "graph": ("graph",),
}


@public()
def plot(result: Result, chart: str | None = None, *, file: str | Path | None = None) -> "TopLevelMixin":
    """Draw a result.

    Args:
        result: What a function such as `analyze`, `design` or `monitor` gave.
        chart: One of `result.charts()`; by default the first.
        file: Where to save it too, as .png, .svg, .pdf or .html.

    Returns:
        An Altair chart, which a notebook shows and which can be changed further.

    Examples:
        >>> import casesplit as cs
        >>> cs.plot(cs.design(cs.Plan(target_ve="60%")), "bounds").title.text
        'Stopping boundaries'
    """
    from casesplit.charts.theme import themed

    if not isinstance(result, Result):
        raise InputError("give a result to plot, such as the one that analyze, design or monitor returns")
    names = result.charts()
    if not names:
        raise InputError("this result has no chart")
    name = choice("chart", chart, names) if chart else names[0]
    module = next(module for module, charts in _CHARTS.items() if name in charts)
    draw = getattr(import_module(f"casesplit.charts.{module}"), f"draw_{name}")
    drawn: TopLevelMixin = themed(draw(result.subject_of(name)))
    # In a notebook, Altair's own display would fetch its scripts from the network.
    object.__setattr__(drawn, "_repr_mimebundle_", lambda **_: {"image/svg+xml": render(drawn, ".svg").decode()})
    if file is not None:
        with written(file, CHART_FORMATS) as draft:
            draft.write_bytes(render(drawn, draft.suffix))
    return drawn


def render(chart: "TopLevelMixin", suffix: str) -> bytes:
    """The chart as the content of a file. HTML is a page round the SVG: no script, and no outside request."""
    import vl_convert

    spec = chart.to_dict(validate=False)
    svg = as_svg(spec, fonts_here=suffix in (".png", ".pdf"))
    if suffix == ".png":
        return vl_convert.svg_to_png(svg, scale=_PNG_SCALE)
    if suffix == ".pdf":
        return vl_convert.svg_to_pdf(svg)
    if suffix == ".html":
        name = escape(str(spec.get("title", {}).get("text", "casesplit")))
        return f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{name}</title>{svg}</html>'.encode()
    return svg.encode()


def as_svg(spec: Mapping[str, Any], *, fonts_here: bool) -> str:
    """`fonts_here` says that it will be drawn with this computer's fonts, and not with its reader's."""
    import vl_convert

    text = json.dumps(spec, ensure_ascii=False)
    if fonts_here and (missing := missing_characters(text, built_in=False)):
        report_missing(missing)
        text = spelled_out(text, missing)
    return vl_convert.vegalite_to_svg(text, allowed_base_urls=[])
