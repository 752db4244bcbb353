"""The same job in the web app, as a command and in the library, on a small and a large input.

The command and the Python are those that the page gives under "Reproduce this".
"""

import contextlib
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from playwright.sync_api import Page, sync_playwright

import casesplit as cs
from bench.jobs.web import QUIET, fill_in, open_page, served
from bench.timing import Measurement, call, command

_LEVELS = ("level", ["90%", "99%", "95%"])
# The page, its table, how many copies of the trial make its large input, and what else is filled in.
_FROM_FILES = {
    "Adverse events": ("adae", "adae", 150, {}),
    "Solicited reactions": ("diary", "adface", 150, {}),
    "Titres": ("titres", "adis", 30, {"margin": "0.67"}),
}
_BAYESIAN = {"plan:design_prior": "normal(ve=60%, sd=0.4)", "plan:success.prior": "meta(8 v 62, 11 v 85, 20 v 70)"}


def _copies(source: Path, target: Path, times: int) -> int:
    table = pl.read_csv(source, infer_schema=False)
    pl.concat(table.with_columns(pl.col("USUBJID") + f"-{copy}") for copy in range(times)).write_csv(target)
    return table.height * times


def _three_ways(job: str, page: Page, folder: Path, field: str, texts: list[str]) -> Iterator[Measurement]:
    """In the page, the time is from a change of `field` to its result and chart."""
    times = []
    for text in texts:
        page.evaluate("document.querySelectorAll('form details').forEach((fold) => (fold.open = true))")
        start = time.perf_counter()
        fill_in(page, {field: text})
        times.append(time.perf_counter() - start)
    assert page.locator(".job[data-state=done]").count(), page.inner_text(".notice")
    line, python = (page.locator(f"[data-code={kind}]").text_content() for kind in ("command", "python"))
    for link in page.locator(".reproduce a[download]").all():
        (folder / link.inner_text()).write_bytes(page.request.get(link.evaluate("(link) => link.href")).body())
    with contextlib.chdir(folder):
        yield Measurement(f"{job}: library", call(lambda: exec(python, {"print": str}), 3))
        yield Measurement(f"{job}: command", *command(line.removeprefix("casesplit "), 3))
    yield Measurement(f"{job}: web app", statistics.median(times))


def measurements(folder: Path) -> Iterator[Measurement]:
    if (chromium := shutil.which("chromium")) is None:
        return
    cs.init(folder / "trial.toml", template="immunobridging")
    with sync_playwright() as playwright, served() as address:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        for name, (job, table, copies, texts) in _FROM_FILES.items():
            for times in (1, copies):
                page = browser.new_page(bypass_csp=True)
                page.goto(f"{address}#{job}")
                rows = {}
                for field, kind in {"table": table, "adsl": "adsl"}.items():
                    rows[field] = _copies(folder / f"trial-{kind}.csv", folder / f"{kind}.csv", times)
                    page.set_input_files(f"input[type=file][name={field}]", folder / f"{kind}.csv")
                    page.wait_for_selector(f".job:not([aria-busy]) #{field}-file :text('{kind}.csv')")
                page.check("input[name=vaccine][value='New vaccine']")
                fill_in(page, texts)
                yield from _three_ways(f"{name}, {rows['table']:,} rows", page, folder, *_LEVELS)
                page.close()
        for cases in ("25, 50, 65, 80", "300, 600, 900, 1200"):
            page = browser.new_page(bypass_csp=True)
            open_page(page, f"{address}#bayesian")
            fill_in(page, {"plan:looks": cases, **_BAYESIAN})
            job = f"Bayesian evaluation, {cases.split()[-1]} cases"
            yield from _three_ways(job, page, folder, "plan:target_ve", ["45%", "55%", "50%"])
            page.close()
