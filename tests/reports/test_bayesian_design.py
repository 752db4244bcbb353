"""The design report of a plan with a posterior rule."""

import pytest

import casesplit as cs
from casesplit.core.table import Table
from casesplit.reports import sections
from casesplit.reports.bayesian_design import endpoint_sections
from casesplit.reports.document import Heading, Paragraph
from casesplit.reports.single import document_of

RULE = {"rule": "posterior", "prior": "robust(8, 40, vague=50%)", "interim": 0.995, "final": 0.975}
CHILDREN = {"target_ve": 0.75, "looks": [20, 40], "success": RULE}


def report_of(**keys):
    blocks = document_of(cs.design(cs.Plan(**keys)), {}, "").blocks
    headings = [block.text for block in blocks if isinstance(block, Heading)]
    text = " ".join(block.text for block in blocks if isinstance(block, Paragraph))
    return headings, text, [block for block in blocks if isinstance(block, Table)]


@pytest.fixture
def without_charts(monkeypatch):
    monkeypatch.setattr(sections, "figures", lambda *_: iter(()))


def test_it_has_the_drafts_items_in_order():
    headings, text, tables = report_of(**CHILDREN)
    items = tables[0].data["heading"]
    assert headings[2 : 2 + len(items)] == items
    for words in (
        "That guidance is a draft",
        "are not calibrated to that level",
        "illustrative",
        "sample size is 7.8 cases",
    ):
        assert words in text
    assert "A chart is left out" not in text
    by_title = {table.title: table for table in tables}
    assert len(by_title["Under each design prior"]) == 3
    assert len(by_title["Type I error and power by weight on the earlier evidence"]) == 11
    own, single, _ = by_title["Operating characteristics of this design and of simpler ones"].data["alpha"]
    assert own > 0.025 > single


@pytest.mark.usefixtures("without_charts")
def test_only_endpoints_with_a_posterior_rule_have_the_sections():
    endpoints = [{"name": "Any", "success": {"rule": "posterior"}}, {"name": "Severe"}]
    headings, _, tables = report_of(target_ve=0.75, looks=[20, 40], design_prior="beta(5, 12)", endpoints=endpoints)
    assert [heading for heading in headings if heading.startswith("Endpoint:")] == ["Endpoint: Any"]
    titles = [table.title.lower() for table in tables]
    assert len(titles) == len(set(titles))
    assert {"any: coverage and width of the intervals", "severe: under each design prior"} <= set(titles)


@pytest.mark.usefixtures("without_charts")
def test_what_cannot_be_evaluated_is_said():
    _, text, _ = report_of(
        target_ve=0.75, looks=[20], success={"rule": "posterior"}, count="control", harm={"tail": 0.01}
    )
    assert "This was not evaluated, because bias and coverage cannot be computed" in text


def test_a_lone_design_prior_gains_sceptical_company():
    plan = cs.Plan(target_ve=0.7, looks=[30], design_prior="beta(5, 20)", success={"rule": "posterior"})
    blocks = list(endpoint_sections(cs.design(plan)))
    (table,) = (block for block in blocks if getattr(block, "title", "") == "Under each design prior")
    assert table.data["prior"] == ["beta(5, 20)", *(f"normal(ve={ve}%, sd=0.5)" for ve in (70, 30, 0))]
    assert "The plan names only the first design prior, so the others are illustrative" in str(blocks)
