"""One open browser tab: it sends forms, and gets back results, mistakes and progress."""

import asyncio
import logging
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from casesplit.core.errors import InputError
from casesplit.core.result import Result
from casesplit.web import view
from casesplit.web.call import Call, Designs
from casesplit.web.downloads import download
from casesplit.web.form import Form, Job, Values
from casesplit.web.mistakes import GENERAL, Mistakes, sentence
from casesplit.web.pages import JOBS, PAGES
from casesplit.web.threads import Cancelled, Workers
from casesplit.web.uploads import Uploads
from casesplit.web.warming import Warming

_T = TypeVar("_T")
_LOG = logging.getLogger(__name__)
_PROGRESS_SECONDS = 0.25
_FAULT = "casesplit met a fault of its own. The terminal that runs it has the details."


@dataclass(eq=False)
class Run:
    """One state of one job's form. The page numbers them, and drops any message about an earlier one."""

    job: Job
    serial: int
    values: Values
    design: Values
    fraction: float | None = None
    is_cancelled: bool = False
    outcome: tuple[Result, Call] | None = None
    tasks: dict[str, "asyncio.Task[None]"] = field(default_factory=dict)

    def progress(self, fraction: float) -> None:
        if self.is_cancelled:
            raise Cancelled
        self.fraction = fraction

    def cancel(self) -> None:
        self.is_cancelled = True
        for task in self.tasks.values():
            task.cancel()

    @property
    def is_opening(self) -> bool:
        untouched = all(
            list(filter(None, self.values.get(key, ()))) == each.initial for key, each in self.job.fields.items()
        )
        return self.job is PAGES[0].jobs[0] and untouched


class Visit:
    def __init__(
        self, address: str, uploads: Uploads, send: Callable[[dict[str, Any]], Awaitable[None]], warming: Warming
    ) -> None:
        self.address, self.uploads = address, uploads
        self._send, self._warming = send, warming
        self._runs: dict[str, Run] = {}
        self._designs = Designs()
        # Two for each job, so that a search that is slow to stop holds up neither its successor nor other pages.
        self._workers: defaultdict[str, Workers] = defaultdict(lambda: Workers(2))

    def submit(self, request: Mapping[str, Any]) -> None:
        job = JOBS[request["job"]]
        self.cancel(job.name)
        run = Run(job, int(request["serial"]), _values(request["values"]), _values(request["design"]))
        self._runs[job.name] = run
        self._start(run, "result", lambda: self._answer(run, str(request["chart"])))

    def draw(self, request: Mapping[str, Any]) -> None:
        if (run := self._runs.get(request["job"])) and run.outcome:
            self._start(run, "chart", lambda: self._draw(run, str(request["chart"])))

    def cancel(self, job: str) -> None:
        if run := self._runs.pop(job, None):
            run.cancel()

    def close(self) -> None:
        for job in list(self._runs):
            self.cancel(job)
        self.uploads.close()

    async def download(self, job: str, serial: int, kind: str, name: str) -> tuple[str, bytes]:
        run = self._runs.get(job)
        if run is None or run.serial != serial or (outcome := run.outcome) is None:
            raise InputError("the inputs have changed since that result; try again")
        await self._warming.everything()
        return await self._workers["downloads"].run(lambda: download(*outcome, kind, name))

    def _start(self, run: Run, name: str, work: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except Mistakes as mistakes:
                await self._tell(run, mistakes=mistakes.messages)
            except InputError as error:
                await self._tell(run, mistakes={GENERAL: sentence(str(error))})
            except Exception:
                _LOG.exception("The %s page failed", run.job.name)
                await self._tell(run, mistakes={GENERAL: _FAULT})

        if name in run.tasks:
            run.tasks[name].cancel()
        run.tasks[name] = asyncio.create_task(guarded())

    async def _tell(self, run: Run, **news: Any) -> None:
        await self._send({"job": run.job.name, "serial": run.serial, **news})

    async def _work(self, run: Run, work: Callable[[], _T]) -> _T:
        """Do it in a thread, and pass on its progress meanwhile."""
        task = asyncio.ensure_future(self._workers[run.job.name].run(work))
        try:
            while not (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[0]:
                await self._tell(run, progress=run.fraction)
            return task.result()
        finally:
            task.cancel()

    async def _answer(self, run: Run, chart: str) -> None:
        await (self._warming.opening() if run.is_opening else self._warming.everything())
        with tempfile.TemporaryDirectory(dir=self.uploads.folder, ignore_cleanup_errors=True) as scratch:
            form = Form(run.job, run.values, self.uploads, Path(scratch))
            form = replace(form, design=replace(form, job=JOBS["design"], values=run.design))
            if offers := await self._work(run, lambda: _offers(form)):
                await self._tell(run, offers=offers)
            result, call, parts = await self._work(run, lambda: self._compute(run, form))
        run.outcome = result, call
        names = result.charts()
        chart = chart if chart in names else next(iter(names), "")
        plan = call.plan.content.decode() if call.plan and isinstance(call.plan.content, bytes) else None
        await self._tell(run, parts=parts, chosen=chart, plan=plan)
        if chart:
            self._start(run, "chart", lambda: self._draw(run, chart))

    def _compute(self, run: Run, form: Form) -> tuple[Result, Call, dict[str, str]]:
        call = Call.of(form)
        result = call.run(self._designs, run.progress)
        run.fraction = None
        try:
            return result, call, view.result_html(result, call, self._downloads(run))
        except InputError as error:
            raise call.placed(error) from None

    async def _draw(self, run: Run, name: str) -> None:
        assert run.outcome is not None
        result = run.outcome[0]
        try:
            chart = await self._work(run, lambda: view.chart_html(result, name, self._downloads(run)))
        except InputError as error:
            await self._tell(run, chart="", excuse=sentence(str(error)))
        except Exception:
            _LOG.exception("The %s chart failed", name)
            await self._tell(run, chart="", excuse=_FAULT)
        else:
            await self._tell(run, chart=chart)
        self._warming.proceed()

    def _downloads(self, run: Run) -> str:
        return f"{self.address}/downloads/{run.job.name}/{run.serial}"


def _values(sent: Mapping[str, Any]) -> Values:
    return {key: [str(text) for text in texts] for key, texts in sent.items()}


def _offers(form: Form) -> dict[str, list[str]]:
    return {each.key: offered for each in form.fields() if (offered := each.offers(form)) is not None}
