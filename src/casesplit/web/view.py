"""The HTML of the pages and of a result. Templates escape everything that they are given."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup, escape

from casesplit import __version__
from casesplit.charts.export import plot, render
from casesplit.core.display import table_html
from casesplit.core.result import Result
from casesplit.web.call import Call
from casesplit.web.form import Page
from casesplit.web.tables import MAX_PASTED

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("casesplit.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
# A browser would break a date at its hyphens.
_TEMPLATES.filters["whole_dates"] = lambda text: Markup(
    re.sub(r"\b\d{4}-\d\d-\d\d\b", r'<span class="date">\g<0></span>', str(escape(text)))
)
_CHART_LABELS = {
    "bayes": "Bayes' rule",
    "share": "Share of cases",
    "predicted": "Predicted splits",
    "width": "Interval width",
    "forest": "Forest plot",
    "sawtooth": "Power by cases",
    "waning": "Over time",
}


def index(pages: Sequence[Page], most_megabytes: int) -> str:
    return _TEMPLATES.get_template("index.html").render(
        pages=pages, version=__version__, most_megabytes=most_megabytes, most_pasted=MAX_PASTED
    )


def result_html(result: Result, call: Call, address: str) -> dict[str, str]:
    """Each part of the result, by its place on the page. Downloads are below `address`."""
    parts: Any = _TEMPLATES.get_template("result.html").module
    charts = {name: _CHART_LABELS.get(name, name.replace("_", " ").capitalize()) for name in result.charts()}
    tables = [(table, table_html(table)) for table in result.tables()]
    return {
        "lead": str(parts.lead(result, call, address)),
        "picker": str(parts.picker(charts)),
        "details": str(parts.details(result, tables, call, address)),
    }


def chart_html(result: Result, name: str, address: str) -> str:
    """The SVG goes in an image, where nothing in it could run."""
    chart = plot(result, name)
    svg = render(chart, ".svg")
    size = re.search(rb'width="([\d.]+)" height="([\d.]+)"', svg)
    assert size is not None
    title = getattr(chart.title, "text", None)
    parts: Any = _TEMPLATES.get_template("result.html").module
    description = f"Chart: {title if isinstance(title, str) else result.title}"
    return str(parts.chart(base64.b64encode(svg).decode(), *map(float, size.groups()), description, name, address))
