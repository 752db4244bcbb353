"""Loading the library and the chart engine while the browser opens."""

from concurrent.futures import Future
from dataclasses import dataclass
from importlib import import_module

import casesplit as cs
from casesplit.charts.export import render
from casesplit.web.threads import in_thread


@dataclass(frozen=True)
class Warming:
    """Work waits for these, since threads that import one package at the same time can each find it half made."""

    opening: "Future[None]"  # what the first page needs
    everything: "Future[None]"


def warm_up() -> Warming:
    def first_page() -> None:
        render(cs.plot(cs.analyze(8, 162)), ".svg")

    def the_rest() -> None:
        opening.result()
        for name in dir(cs):
            getattr(cs, name)
        for module in ("scipy.optimize", "chardet", "casesplit.data.codes"):
            import_module(module)
        cs.design(cs.read_plan(cs.example("pfizer.toml"))).tables()

    opening = in_thread(first_page)
    return Warming(opening, in_thread(the_rest))
