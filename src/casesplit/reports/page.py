"""A report as one HTML file that needs nothing else."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from casesplit.core.display import table_html
from casesplit.reports.document import Document, Figure


def _inline(figure: Figure, prefix: str) -> Markup:
    """Ids are shared by the whole page, so each chart's clipping paths get a prefix of their own."""
    svg = figure.content.decode()
    return Markup(re.sub(r'( id="|="url\(#)(?=(?:clip|gradient_)\d+)', rf"\g<1>{prefix}-", svg))


def as_page(document: Document) -> bytes:
    environment = Environment(loader=PackageLoader("casesplit.reports"), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(table=lambda table: Markup(table_html(table)), inline=_inline)
    return environment.get_template("report.html").render(report=document).encode()
