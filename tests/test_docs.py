"""The manual's examples run, and its output, pictures and links are today's. tools/examples.py has the rules."""

import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import altair
import polars as pl
import pytest

import casesplit as cs
from casesplit.core.options import declared
from tools.examples import BLOCK, CHART, PAGES, REPORT_PAGE, ROOT, with_real_output, words_on_page

DOCS = ROOT / "docs"
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def words_of_chart(path):
    """Its labels, and its description of each mark, which has the values drawn. Positions depend on the fonts."""
    svg = path.read_text("utf-8")
    return re.findall(r">([^<>]+)</t(?:ext|span)>", svg), re.sub(
        r"(\.\d{4})\d+", r"\1", " ".join(re.findall(r'aria-label="(.*?)"', svg))
    )


@every_page
def test_a_page_shows_what_its_examples_give(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    assert with_real_output(text) == text, "run make docs"
    for link in CHART.findall(text):
        assert words_of_chart(Path(Path(link).name)) == words_of_chart(page.parent / link), "run make docs"
    if os.environ.get("CI") or shutil.which("pdftotext"):
        for link, report, number in REPORT_PAGE.findall(text):
            kept = (page.parent / link).with_suffix(".txt").read_text("utf-8")
            assert words_on_page(report, number) == kept, "run make docs"


def test_the_r_examples_run(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = os.environ | {"PATH": path, "RETICULATE_PYTHON": sys.executable}
    probe = ["Rscript", "-e", "library(jsonlite); reticulate::import('sys')"]
    if not os.environ.get("CI") and not (shutil.which("Rscript") and not subprocess.call(probe, env=settings)):
        pytest.skip("needs R, with jsonlite and a reticulate that can start this Python")
    blocks = BLOCK.findall((DOCS / "r.md").read_text("utf-8"))
    script = "".join(body for language, _, body in blocks if language == "r")
    (tmp_path / "page.R").write_text(script, "utf-8")
    ran = subprocess.run(["Rscript", "page.R"], cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.splitlines()) == (0, re.findall(r"^#> (.*)", script, re.MULTILINE)), ran.stderr


def anchors(page):
    text = (ROOT / "CHANGELOG.md" if page.name == "changelog.md" else page).read_text("utf-8")
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", text))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_every_picture_is_on_a_page():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert [path.name for path in (DOCS / "img").iterdir() if f"img/{path.stem}." not in text] == []


PUBLIC = {name: getattr(cs, name) for name in cs.__all__}
for package in ("safety", "immunogenicity"):
    module = PUBLIC.pop(package)
    PUBLIC |= {f"{package}.{name}": getattr(module, name) for name in module.__all__}


def test_the_reference_names_everything_public():
    entries = re.findall(r"(?m)^::: casesplit\.(\S+)", (DOCS / "reference" / "api.md").read_text("utf-8"))
    assert set(PUBLIC) - set(entries) == set()


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if inspect.isfunction(value)])
def test_a_public_function_is_documented_and_names_a_wrong_keyword(name):
    function = PUBLIC[name]
    assert [option.name for option in declared(function).values() if not option.help] == []
    assert "Examples:" in function.__doc__
    assert "Returns:" in function.__doc__
    with pytest.raises(cs.InputError, match="has no option zzz"):
        function(zzz=1)


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if inspect.isfunction(value)])
def test_a_public_function_returns_a_class_that_users_can_name(name):
    exported = {value.__name__: value for value in PUBLIC.values() if inspect.isclass(value)}
    returned = PUBLIC[name].__annotations__["return"]
    if isinstance(returned, str):
        returned = eval(returned, {**exported, "TopLevelMixin": altair.TopLevelMixin})
    allowed = {*exported.values(), altair.TopLevelMixin, pl.DataFrame, Path, None}
    assert set(typing.get_args(returned) or [returned]) - allowed == set()


def test_a_cohort_offers_what_it_declares_and_none_of_its_workings():
    result = cs.cohort(cs.synthetic(2000), vaccine="Vaccine")
    offered = [name for name in dir(result) if not name.startswith("_")]
    assert all(hasattr(result, name) for name in offered)
    assert "cox" in offered
    assert not any(hasattr(result, name) for name in ("follow_up", "choices", "estimation", "settings"))


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if inspect.isclass(value)])
def test_a_public_class_says_what_it_is(name):
    kind = PUBLIC[name]
    assert kind.__doc__
    assert not kind.__doc__.startswith(f"{kind.__name__}(")  # what a dataclass makes up


def test_every_page_is_in_the_sites_menu():
    listed = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    assert sorted(listed) == sorted(page.relative_to(DOCS).as_posix() for page in PAGES[1:])


@pytest.mark.parametrize("script", ["limits.py", "synonyms.py"])
def test_the_limits_and_synonyms_are_the_codes(script):
    tool = runpy.run_path(str(ROOT / "tools" / script))
    text = tool["PAGE"].read_text("utf-8")
    assert tool["current"](text) == text, "run make docs"
