"""The options that say where a command's result goes."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter
from rich.console import Console

from casesplit.charts.export import CHART_FORMATS, plot, render
from casesplit.charts.fonts import MissingFontWarning
from casesplit.core.display import show
from casesplit.core.errors import InputError, quoted
from casesplit.core.files import check_destination, written
from casesplit.core.progress import Progress
from casesplit.core.result import Result
from casesplit.core.saving import TABLE_FORMATS, write_result
from casesplit.reports.export import REPORT_FORMATS, by_name, render_report

COMMAND_LINE: ContextVar[str] = ContextVar("the command line, for reports", default="")


class Wanted(NamedTuple):
    """A file that the user may have asked for, and what writes its draft."""

    path: Path | None
    formats: Sequence[str]
    write: Callable[[Path], object]


@Parameter(name="*", group="Output", show_default=False)
@dataclass(frozen=True, kw_only=True)
class Output:
    details: bool = False
    "Print every table and note, and not only the main ones."
    json: bool = False
    "Print one JSON object and nothing else."
    output: Path | None = None
    "Save the result's table as .csv, .xlsx, .parquet or .json."
    plot: Path | None = None
    "Save the chart as .png, .svg, .pdf or .html."
    chart: str | None = None
    "Which chart --plot saves, where there are several."
    report: Path | None = None
    "Save a report as .html, .docx, .pdf or .rtf."
    report_study: str | None = None
    "The study's name, for the top of the report's pages; by default the plan's."
    report_paper: str | None = None
    "The size of the report's pages: a4, unless you say letter."
    report_numbers: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())] = ()
    "Your own numbers for its tables and figures, each as 'Table 1=14.2.1'."
    report_titles: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())] = ()
    "Your own titles, each as 'Table 1=TITLE'."
    report_drop: Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())] = ()
    "Tables and figures to leave out of the report, each as 'Table 2' or by its title."

    def __post_init__(self) -> None:
        """Refuse a bad name now, not after a long search."""
        if self.chart and not self.plot:
            raise InputError(f"--chart {self.chart} needs --plot FILE to save it in")
        if self._presentation() and not self.report:
            raise InputError(f"--report-{next(iter(self._presentation()))} needs --report FILE to save it in")
        for path, formats in ((self.output, TABLE_FORMATS), (self.plot, CHART_FORMATS), (self.report, REPORT_FORMATS)):
            if path:
                check_destination(path, formats)

    def _presentation(self) -> dict[str, Any]:
        given: dict[str, Any] = {"study": self.report_study, "paper": self.report_paper, "drop": self.report_drop}
        for name, pairs in (("numbers", self.report_numbers), ("titles", self.report_titles)):
            if bad := [pair for pair in pairs if "=" not in pair]:
                raise InputError(f"--report-{name} is {quoted(bad[0])}", "write each as 'Table 1=...'")
            given[name] = dict(pair.split("=", 1) for pair in pairs)
        return {name: value for name, value in given.items() if value}

    def deliver(self, result: Result, inputs: Sequence[Path] = (), further: Sequence[Wanted] = ()) -> None:
        """Write every file asked for, or none; then print. `inputs` are the files that the command read."""
        read = [path.expanduser() for path in inputs]

        def chart(draft: Path) -> None:
            draft.write_bytes(render(plot(result, self.chart), draft.suffix))

        def report(draft: Path) -> None:
            record = {"inputs": by_name(read), "command": COMMAND_LINE.get(), **self._presentation()}
            draft.write_bytes(render_report(result, draft.suffix, **record))

        standard = [
            Wanted(self.output, TABLE_FORMATS, lambda draft: write_result(result, draft)),
            Wanted(self.plot, CHART_FORMATS, chart),
            Wanted(self.report, REPORT_FORMATS, report),
        ]
        with ExitStack() as files, font_warnings():
            targets = set()
            for path, formats, write in (*further, *standard):
                if path is None:
                    continue
                if (target := path.expanduser().resolve()) in targets:
                    raise InputError(f"cannot write {target.name} twice; give each output its own name")
                targets.add(target)
                write(files.enter_context(written(path, formats, read)))
        if self.json:
            sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
            sys.stdout.writelines(result.json_pieces())
            print()
        else:
            show(result, Console(width=None if sys.stdout.isatty() else 200), details=self.details)


TERMINAL = Output()


@contextmanager
def font_warnings() -> Iterator[None]:
    """Tell of missing characters once, in the command's own voice. Other warnings go on as they were."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MissingFontWarning)
        yield
    for said in dict.fromkeys(str(each.message) for each in caught if each.category is MissingFontWarning):
        print(f"casesplit: {said}", file=sys.stderr)
    for each in (each for each in caught if each.category is not MissingFontWarning):
        warnings.showwarning(each.message, each.category, each.filename, each.lineno)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """Give a function that takes the fraction done. The bar shows only on a terminal."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda _: None
        return
    import rich.progress

    with rich.progress.Progress(console=console, transient=True) as bar:
        task = bar.add_task(description, total=1)
        yield lambda done: bar.update(task, completed=done)
