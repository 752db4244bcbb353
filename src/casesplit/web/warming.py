"""Loading the library and the chart engine while the browser opens."""

import asyncio
import threading
from importlib import import_module

import casesplit as cs
from casesplit.web.threads import in_thread

_IDLE_SECONDS = 5


class Warming:
    """Work waits for this, since threads that import one package at the same time can each find it half made."""

    def __init__(self) -> None:
        self._imported, self._proceed = threading.Event(), threading.Event()
        in_thread(_start_chart_engine)
        self._opening = in_thread(self._load_opening)
        self._everything = in_thread(self._load_everything)

    def start(self) -> None:
        """The server has made its own imports."""
        self._imported.set()

    def proceed(self) -> None:
        """The first page is drawn, so loading the rest no longer holds it up."""
        self._proceed.set()

    async def opening(self) -> None:
        await asyncio.wrap_future(self._opening)

    async def everything(self) -> None:
        self.proceed()
        await asyncio.wrap_future(self._everything)

    def _load_opening(self) -> None:
        self._imported.wait()
        cs.plot(cs.analyze(8, 162))

    def _load_everything(self) -> None:
        self._opening.result()
        self._proceed.wait(_IDLE_SECONDS)
        for name in dir(cs):
            getattr(cs, name)
        for module in ("scipy.optimize", "chardet", "casesplit.data.codes"):
            import_module(module)
        cs.design(cs.read_plan(cs.example("pfizer.toml"))).tables()


def _start_chart_engine() -> None:
    """It starts outside the interpreter, so this overlaps with the imports."""
    import vl_convert

    vl_convert.vegalite_to_svg({"mark": "point", "title": "casesplit"}, allowed_base_urls=[])
