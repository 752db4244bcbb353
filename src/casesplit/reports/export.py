"""Writing a result's report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypedDict, Unpack

from casesplit.core.errors import InputError, choice
from casesplit.core.files import written
from casesplit.core.options import codes, public
from casesplit.core.result import Result

REPORT_FORMATS = (".html", ".docx", ".pdf", ".rtf")
PAPER_NAMES = ("a4", "letter")


class Presentation(TypedDict, total=False):
    """The keywords of `report` that change how it looks."""

    study: str
    paper: str
    numbers: Mapping[str, str]
    titles: Mapping[str, str]
    drop: str | Sequence[str]


@public()
def report(
    result: Result,
    file: str | Path,
    *,
    inputs: Sequence[str | Path] = (),
    command: str = "",
    study: str = "",
    paper: Annotated[str, PAPER_NAMES] = PAPER_NAMES[0],
    numbers: Mapping[str, str] | None = None,
    titles: Mapping[str, str] | None = None,
    drop: str | Sequence[str] = (),
) -> None:
    """Write a result's report.

    Args:
        result: What a function such as `analyze`, `design` or `monitor` gave.
        file: Where to write it. The ending gives the format: .html, .docx, .pdf or .rtf.
        inputs: The files that the result came from, whose checksums the report records.
        command: The command or the code that made the result, for the record.
        study: The study's name, for the top of every page; by default the plan's.
        paper: The size of the pages.
        numbers: Your own numbers for tables and figures, such as `{"Table 1": "14.2.1"}`.
        titles: Your own titles, keyed in the same way.
        drop: Tables and figures to leave out, each by its label, such as "Table 2", or by its title.

    Returns:
        Nothing. The file is written whole or not at all.

    Examples:
        >>> import casesplit as cs, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cs.report(cs.analyze(8, 162), f"{folder}/efficacy.pdf", numbers={"Table 1": "14.2.1"})
    """
    if not isinstance(result, Result):
        raise InputError("give a result to report, such as the one that analyze, design or monitor returns")
    paths = [Path(path).expanduser() for path in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    for path in paths:
        if not path.is_file():
            raise InputError(f"there is no input file {path}", field="inputs")
    presentation = Presentation(study=study, paper=paper, numbers=numbers or {}, titles=titles or {}, drop=drop)
    with written(file, REPORT_FORMATS, paths) as draft:
        draft.write_bytes(render_report(result, draft.suffix, inputs=by_name(paths), command=command, **presentation))


def by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """A report shows a file's folder only where two files share a name."""
    distinct = len({path.name for path in paths}) == len(set(paths))
    return {path.name if distinct else str(path): path for path in paths}


def render_report(
    result: Result,
    suffix: str,
    *,
    inputs: Mapping[str, bytes | Path] | None = None,
    command: str = "",
    **presentation: Unpack[Presentation],
) -> bytes:
    """The bytes of a result's report in the format of `suffix`. The options are those of `report`."""
    from casesplit.reports.formats.write import as_file
    from casesplit.reports.single import document_of

    paper = choice("paper", presentation.get("paper", PAPER_NAMES[0]), PAPER_NAMES)
    document = document_of(
        result,
        inputs or {},
        command,
        numbers=_by_label("numbers", presentation.get("numbers", {})),
        titles=_by_label("titles", presentation.get("titles", {})),
        drop=_names_to_drop(presentation.get("drop", ())),
    )
    return as_file(replace(document, paper=paper, study=presentation.get("study") or document.study), suffix)


def _by_label(name: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must say which table or figure each is for", 'write {"Table 1": "..."}', name)
    return {str(label): str(text).strip() for label, text in given.items()}


def _names_to_drop(given: object) -> Sequence[str]:
    if not isinstance(given, Iterable):
        raise InputError("drop must name tables or figures", 'write ["Table 2", "Figure 1"]', "drop")
    return codes(given)
