"""The files that a result offers."""

import tempfile
from pathlib import Path

from casesplit.charts.export import plot, render
from casesplit.core.errors import InputError, quoted
from casesplit.core.result import Result
from casesplit.core.saving import TABLE_FORMATS, write_result
from casesplit.reports.export import REPORT_FORMATS, render_report
from casesplit.web.call import Call


def download(result: Result, call: Call, kind: str, name: str) -> tuple[str, bytes]:
    """The name and content of the likes of report/docx, table/csv, chart/posterior.png and input/plan."""
    job, suffix = call.form.job.name, "." + name.rpartition(".")[2]
    if kind == "input" and name in call.files:
        return call.files[name].name, call.files[name].read()
    if kind == "report" and suffix in REPORT_FORMATS:
        inputs = {file.name: file.content for file in call.files.values()}
        return f"{job}-report{suffix}", render_report(result, suffix, inputs=inputs, command=call.command)
    if kind == "chart" and suffix in (".png", ".svg", ".pdf"):
        return name, render(plot(result, name.removesuffix(suffix)), suffix)
    if kind == "table" and suffix in TABLE_FORMATS:
        with tempfile.TemporaryDirectory(dir=call.form.uploads.folder) as folder:
            write_result(result, path := Path(folder, f"table{suffix}"))
            return f"{job}-result{suffix}", path.read_bytes()
    raise InputError(f"there is no download {quoted(f'{kind}/{name}')}")
