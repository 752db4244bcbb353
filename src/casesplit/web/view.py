"""The HTML of the pages and of a result. Templates escape everything that they are given."""

import base64
import hashlib
import re
from contextlib import suppress
from typing import Any

import jinja2
from markupsafe import Markup, escape

from casesplit import __version__
from casesplit.charts.export import plot, render
from casesplit.core.display import main_and_details, table_html
from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.datacut.summary import purpose
from casesplit.inference.analysis import Analysis
from casesplit.reports.export import REPORT_FORMATS
from casesplit.web.call import LibraryCall
from casesplit.web.cut_form import CutForm
from casesplit.web.cuts import TrialRecord
from casesplit.web.fields import label_of
from casesplit.web.folder import ServedFolder
from casesplit.web.form import MAX_PASTED, Form
from casesplit.web.next_steps import next_steps
from casesplit.web.pages import PAGES
from casesplit.web.plan.designs import key_facts
from casesplit.web.plan.examples import EXAMPLE_PLANS
from casesplit.web.plan_files import OnDisk
from casesplit.web.questions import Mistakes, answers, named
from casesplit.web.results import extracts
from casesplit.web.rows import Rows
from casesplit.web.settings import settings_of
from casesplit.web.tables import Tables
from casesplit.web.workspace import UndoHistory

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
_TEMPLATES.filters["table_html"] = lambda table: Markup(table_html(table))
_TEMPLATES.tests["quoted_in"] = lambda label, message: named(label) in message
_TEMPLATES.globals |= {"key_facts": key_facts, "settings_of": settings_of, "rows_of": Rows.of, "label_of": label_of}
_TEMPLATES.globals["other_reports"] = {
    suffix[1:]: "Word" if suffix == ".docx" else suffix[1:].upper() for suffix in REPORT_FORMATS if suffix != ".html"
}
_CHART_LABELS = {
    "observed": "Observed VE",
    "bounds": "Boundaries",
    "incidence": "Kaplan-Meier",
    "bayes": "Bayes' rule",
    "share": "Share of cases",
    "predicted": "Predicted splits",
    "width": "Interval width",
    "forest": "Forest plot",
    "sawtooth": "Power by cases",
    "gmt": "GMTs",
    "gmt_ratios": "GMT ratios",
    "waning": "Over time",
    "signal_bound": "Boundary",
    "signal_power": "Power",
    "signal_path": "Path",
}


def _macros(template: str) -> Any:
    return _TEMPLATES.get_template(template).module


def index(most_megabytes: int, served: ServedFolder | None) -> str:
    """The browser keeps a plan for each folder, under a name that does not give the folder's away."""
    store, first = "casesplit.trial", PAGES[0].jobs[0].name
    if served:
        store += "." + hashlib.sha256(bytes(served.root)).hexdigest()
        first = "cut" if served.records else "design"
    return _TEMPLATES.get_template("index.html").render(
        pages=PAGES,
        version=__version__,
        most_megabytes=most_megabytes,
        most_pasted=MAX_PASTED,
        served=served,
        store=store,
        first=first,
    )


def frame_html(form: Form, history: UndoHistory, refusal: str, address: str) -> dict[str, str]:
    """The trial's bar, the page's heading and the cuts so far. Like those below, each part is keyed by its place."""
    parts, workspace, served = _macros("frame.html"), history.now, form.uploads.served
    page, disk = next(page for page in PAGES if form.job in page.jobs), OnDisk()
    if served and not workspace.example_plan:
        with suppress(InputError):  # saving says what is wrong with the name
            disk = OnDisk.of(workspace.plan, served)
    return {
        "trial": str(parts.trial(history, key_facts(workspace.plan.text), EXAMPLE_PLANS, refusal, served, disk)),
        "heading": str(parts.heading(page, form.job)),
        "record": record_html(form, address),
    }


def record_html(form: Form, address: str) -> str:
    """Empty where the page has no record, or its result will say why not. The reports are below `address`."""
    with suppress(InputError, Mistakes):
        if isinstance(form, CutForm) and (form.is_synthetic or not form.workspace.example_plan):
            return str(_macros("record.html").cuts(TrialRecord.of(form), purpose, address))
    return ""


def closed_reports_html(trial: TrialRecord, cut: str, address: str) -> str:
    return str(_macros("record.html").closed(trial, cut, address))


def form_html(form: Form) -> dict[str, str]:
    parts, tables = _macros("form.html"), Tables(form)
    return {"form": str(parts.inputs(form, tables)), "preview": str(parts.preview(form, tables))}


def refusal(mistakes: Mistakes, form: Form) -> dict[str, Any]:
    """Every question stands above the result, as well as beside its field. One about an empty field is no fault."""
    labels = {key: field.label for key, field in form.fields.items()}
    is_fault = not mistakes.buttons and any(
        key not in form.fields or form.fields[key].is_table or form.count_given([form.fields[key]])
        for key in mistakes.messages
    )
    notice = _macros("result.html").notice(mistakes, answers(mistakes, form), labels, is_fault)
    return {"mistakes": mistakes.messages, "notice": str(notice), "is_fault": is_fault}


def result_html(result: Result, call: LibraryCall, address: str) -> dict[str, str]:
    """Downloads are below `address`."""
    parts, form = _macros("result.html"), call.form
    names = sorted(result.charts(), key=lambda name: name != form.job.chart)
    charts = {name: _CHART_LABELS.get(name, label_of(name)) for name in names}
    main, further = main_and_details(result)
    plain = result.plain_summary() if form.job.function == "analyze" and isinstance(result, Analysis) else ""
    facts = key_facts(form.workspace.plan.text) if form.uses_plan else ""
    return {
        "lead": str(parts.lead(result, plain, form, facts, next_steps(result, call), extracts(result), address)),
        "picker": str(parts.picker(charts)),
        "details": str(parts.details(result, plain, main, further, call, address)),
    }


def chart_html(result: Result, name: str, address: str) -> str:
    """The SVG goes in an image, where nothing in it could run."""
    chart = plot(result, name)
    svg = render(chart, ".svg")
    size = re.search(rb'width="([\d.]+)" height="([\d.]+)"', svg)
    assert size is not None
    title = getattr(chart.title, "text", None)
    parts = _macros("result.html")
    description = f"Chart: {title if isinstance(title, str) else result.title}"
    return str(parts.chart(base64.b64encode(svg).decode(), *map(float, size.groups()), description, name, address))
