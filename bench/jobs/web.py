"""The web app, as seen from a real browser."""

import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

import casesplit as cs
from bench.timing import CASESPLIT, Measurement

QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
_SETTLED = ".job[data-state=done]:not([aria-busy])"
_TARGETS = ["65%", "70%", "55%", "62%", "75%", "58%", "68%"]
# The page, what is filled in first, and the field that is timed with its texts.
_UPDATES = {
    "an analysis": (
        "counts",
        {"vaccine": "8", "control": "80"},
        "control",
        ["86", "90", "185", "101", "47", "66", "120"],
    ),
    "a design with given analyses": ("design", {}, "plan:target_ve", _TARGETS),
    "a solved design with 3 analyses": (
        "design",
        {"plan:success.rule": "spending", "plan:looks": "3"},
        "plan:target_ve",
        _TARGETS,
    ),
    "an interim analysis": (
        "monitor",
        {"looks": "vaccine_cases,control_cases\n9,23"},
        "looks",
        [f"vaccine_cases,control_cases\n9,23\n{cases},{62 - cases}" for cases in range(12, 26, 2)],
    ),
}
# Seconds from the key press until the new text, and until the new chart is decoded.
_TYPE = """async ([name, text]) => {
  const changed = (part) => new Promise((done) =>
    new MutationObserver((_, watcher) => (watcher.disconnect(), done(performance.now())))
      .observe(document.querySelector(part),
        { childList: true, characterData: true, attributeFilter: ["src"], subtree: true }));
  const [lead, chart, input] = [changed(".lead"), changed(".chart"), document.querySelector(`[name="${name}"]`)];
  const start = performance.now();
  input.value = text;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  await chart;
  await document.querySelector(".chart img").decode();
  return [await lead, performance.now()].map((end) => (end - start) / 1000);
}"""


@contextmanager
def served(*folder: Path) -> Iterator[str]:
    with subprocess.Popen(
        [CASESPLIT, "serve", *folder, "--port", "0", "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            yield re.findall(r"http\S+", run.stdout.readline())[0]
        finally:
            run.terminate()


def open_page(page: Page, address: str) -> float:
    page.goto(address, wait_until="commit")
    page.wait_for_function(f"document.querySelector('{_SETTLED}')", polling=10)
    return time.perf_counter()


def _first_page(browser: Browser) -> tuple[float, float]:
    """Seconds from the command, and from the moment at which it opens the browser."""
    page = browser.new_page(bypass_csp=True)
    started = time.perf_counter()
    with served() as address:
        opened = time.perf_counter()
        shown = open_page(page, address)
        page.close()
    return shown - started, shown - opened


def fill_in(page: Page, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        field = page.locator(f'[id="{name}-input"]')
        field.select_option(text) if name.endswith(".rule") else field.fill(text)
        page.wait_for_selector(".job:not([aria-busy])")


def _download(page: Page, link: str) -> float:
    start = time.perf_counter()
    with page.expect_download() as coming:
        page.get_by_role("link", name=link, exact=True).click()
    coming.value.path()
    return time.perf_counter() - start


def _check_of_cut(browser: Browser, folder: Path) -> float:
    """Seconds from typing a cut's date until the check of a two-dose trial in CDISC files."""
    folder.mkdir()
    cs.init(folder / "cove.toml", template="cdisc")
    page, times = browser.new_page(bypass_csp=True), []
    with served(folder) as address:
        page.goto(f"{address}#cut")
        for day in range(3, 10):
            start = time.perf_counter()
            fill_in(page, {"cut": f"2020-11-0{day}"})
            times.append(time.perf_counter() - start)
        page.close()
    return statistics.median(times)


def measurements(folder: Path) -> Iterator[Measurement]:
    if (chromium := shutil.which("chromium")) is None:
        print("chromium was not found, so the web app is left out.")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        whole, opening = map(statistics.median, zip(*(_first_page(browser) for _ in range(5)), strict=True))
        yield Measurement("Web: first page with its chart, from opening the browser", opening, most_seconds=2)
        yield Measurement("Web: the same, from typing `casesplit serve`", whole)
        checked = _check_of_cut(browser, folder / "served")
        yield Measurement("Web: the check of a data cut of 30,420 participants", checked, most_seconds=0.3)
        with served() as address:
            for name, (job, first, key, texts) in _UPDATES.items():
                page = browser.new_page(bypass_csp=True)  # only so that the timers above can run
                open_page(page, f"{address}#{job}")
                fill_in(page, first)
                if job == "monitor":
                    page.get_by_role("button", name="Take the example's plan as mine").click()
                    fill_in(page, first)
                times = [page.evaluate(_TYPE, [key, text]) for text in texts]
                text, chart = map(statistics.median, zip(*times, strict=True))
                yield Measurement(f"Web: {name}, from key to text", text, most_seconds=0.3)
                yield Measurement(f"Web: {name}, from key to chart", chart, most_seconds=0.3)
                slowest = max(_download(page, link) for link in ("Report", "Word"))
                yield Measurement(f"Web: {name}, the slower of its HTML and Word reports", slowest, most_seconds=3)
                page.close()
