import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
UPLOAD_MB = 1
QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

expect.set_options(timeout=PATIENCE_MS)


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    port: int
    temporary: Path
    log: Path

    def stored(self, content):
        """The files in the server's temporary folder that hold `content`."""
        found = []
        for folder, _, names in os.walk(self.temporary):
            for path in (Path(folder, name) for name in names):
                try:
                    found += [path] * (content in path.read_bytes())
                except FileNotFoundError:
                    continue
        return found

    def wait_until_gone(self, content):
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while self.stored(content):
            assert time.monotonic() < deadline
            time.sleep(0.02)


@contextmanager
def running(folder):
    (temporary := folder / "temporary").mkdir()
    line = f"-m casesplit serve --port 0 --no-browser --max-upload-mb {UPLOAD_MB}"
    with (
        (log := folder / "log").open("w") as errors,
        subprocess.Popen(
            [sys.executable, *line.split()],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env={**os.environ, "TMPDIR": str(temporary)},
        ) as process,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())
            assert address, log.read_text()
            yield Server(process, address[0], int(address[1]), temporary, log)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("server")) as started:
        yield started
        assert started.log.read_text() == ""


@pytest.fixture
def own_server(tmp_path):
    """For a test that stops it."""
    with running(tmp_path) as started:
        yield started


# Playwright keeps an event loop running in this thread, so it must not outlive the module that uses it.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH; Debian's package gives it")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=QUIET.split())
        yield launched
        launched.close()


class Tab:
    """A browser tab, used as a visitor would use it."""

    def __init__(self, page, address):
        self.page, self.address = page, address
        self.complaints = []
        self.summary = page.locator(".summary")
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda line: line.type in ("error", "warning") and self.complaints.append(line.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("dialog", lambda dialog: (self.complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: self._note(request.url))
        page.on("websocket", lambda socket: self._note(socket.url.replace("ws:", "http:", 1)))

    def _note(self, url):
        if not url.removeprefix("blob:").startswith((self.address, "data:")):
            self.complaints.append(f"outside request: {url}")

    def open(self, job):
        self.page.goto(f"{self.address}#{job}")
        expect(self.page.locator(".job")).to_have_attribute("data-job", job)
        return self.settled()

    def settled(self, state="done"):
        expect(self.page.locator(f".job[data-state={state}]:not([aria-busy])")).to_be_visible()
        return self

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def mistake(self, key):
        return self.page.locator(f'.field[data-key="{key}"] .mistake')

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def upload(self, label, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.get_by_label(f"{label}: upload a file").set_input_files(file)

    def download(self, link):
        with self.page.expect_download() as coming:
            self.page.get_by_role("link", name=link, exact=True).click()
        return coming.value.suggested_filename, Path(coming.value.path()).read_bytes()


@pytest.fixture
def new_tab(browser, server):
    """Every tab must end with no console error and no outside request."""
    tabs = []

    def opened(job, address=server.address, **options):
        tabs.append(Tab(browser.new_context(**options).new_page(), address))
        return tabs[-1].open(job)

    yield opened
    for tab in tabs:
        tab.page.context.close()
    assert [complaint for tab in tabs for complaint in tab.complaints] == []
