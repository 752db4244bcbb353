"""Writing a result's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from casesplit.core.errors import InputError
from casesplit.core.files import written
from casesplit.core.result import Result

REPORT_FORMATS = (".html", ".docx")


def report(result: Result, file: str | Path, *, inputs: Sequence[str | Path] = (), command: str = "") -> None:
    """Write an .html or .docx report. It records the checksums of `inputs`, and the `command` or code that made it."""
    if not isinstance(result, Result):
        raise InputError("give a result to report, such as the one that analyze, design or monitor returns")
    paths = [Path(path).expanduser() for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    for path in paths:
        if not path.is_file():
            raise InputError(f"there is no input file {path}")
    with written(file, REPORT_FORMATS, paths) as draft:
        draft.write_bytes(render_report(result, draft.suffix, inputs=by_name(paths), command=command))


def by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """A report shows a file's folder only where two files share a name."""
    distinct = len({path.name for path in paths}) == len(set(paths))
    return {path.name if distinct else str(path): path for path in paths}


def render_report(
    result: Result, suffix: str, *, inputs: Mapping[str, bytes | Path] | None = None, command: str = ""
) -> bytes:
    from casesplit.reports.document import document

    if suffix == ".docx":
        from casesplit.reports.word import as_word

        return as_word(document(result, ".png", inputs or {}, command))
    from casesplit.reports.page import as_page

    return as_page(document(result, ".svg", inputs or {}, command))
