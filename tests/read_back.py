"""Reading documents as their readers see them: Word and RTF through LibreOffice, and PDF through poppler."""

import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.ids, self.addresses, self.pieces = [], [], [], []
        self.feed(Path(path).read_text("utf-8"))
        self.text = "".join(self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.pieces.append(data)


def need(program, package):
    if not shutil.which(program):
        reason = f"reading documents back needs {program}, from {package}"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    return program


def pages_of(path):
    """The text of each page, laid out as it is printed."""
    path = Path(path)
    if path.suffix != ".pdf":
        folder = path.parent / f"from-{path.suffix[1:]}"
        profile = f"-env:UserInstallation={(path.parent / 'profile').absolute().as_uri()}"
        convert = [need("soffice", "LibreOffice"), profile, "--headless", "--convert-to", "pdf", "--outdir", folder]
        subprocess.run([*convert, path], check=True, capture_output=True)
        path = folder / f"{path.stem}.pdf"
    read = subprocess.run([need("pdftotext", "poppler"), "-layout", path, "-"], check=True, capture_output=True)
    return read.stdout.decode().split("\f")[:-1]


def squeezed(text):
    return " ".join(text.split())
