"""The options that say where a command's result goes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter
from rich.console import Console

from casesplit.charts.export import CHART_FORMATS, plot, render
from casesplit.core.display import show
from casesplit.core.errors import InputError
from casesplit.core.files import written
from casesplit.core.result import Result
from casesplit.core.saving import TABLE_FORMATS, write_result


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    json: bool = False
    "Print one JSON object and nothing else."
    output: Path | None = None
    "Save the result's table as .csv, .xlsx, .parquet or .json."
    plot: Path | None = None
    "Save the chart as .png, .svg, .pdf or .html."
    chart: str | None = None
    "Which chart --plot saves, where there are several."

    def deliver(self, result: Result, inputs: Sequence[Path] = ()) -> None:
        """Write every file asked for, or none; then print. `inputs` are the files that the command read."""
        if self.chart and not self.plot:
            raise InputError(f"--chart {self.chart} needs --plot FILE to save it in")
        with ExitStack() as files:
            if self.output:
                write_result(result, files.enter_context(written(self.output, TABLE_FORMATS, inputs)))
            if self.plot:
                draft = files.enter_context(written(self.plot, CHART_FORMATS, inputs))
                draft.write_bytes(render(plot(result, self.chart), draft.suffix))
        if self.json:
            sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
            sys.stdout.writelines(result.json_pieces())
            print()
        else:
            show(result, Console(width=None if sys.stdout.isatty() else 200))


TERMINAL = Output()


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Give a function that takes the fraction done. The bar shows only on a terminal."""
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=1)
        yield lambda done: bar.update(task, completed=done)
