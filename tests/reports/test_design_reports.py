"""Every template's design report and charts can be made, and the report says only what is true of the plan."""

import tomllib
from importlib.resources import files

import pytest

import casesplit as cs
from casesplit.core.table import Table
from casesplit.reports.document import Figure, Paragraph
from casesplit.reports.single import document_of

SOURCE = files("casesplit")
TEMPLATES = {
    file.name.removesuffix(".toml"): file
    for file in [*(SOURCE / "plan/templates").iterdir(), *(SOURCE / "datacut/templates").iterdir()]
    if file.name != "immunobridging.toml"  # it has no efficacy endpoint
}


def plan_of(template):
    keys = tomllib.loads(TEMPLATES[template].read_text("utf-8"))
    keys.pop("synthetic", None)
    return cs.Plan(**keys)


def words(design):
    """The report's text, with no chart rendered."""
    lines = []
    for block in document_of(design, {}, "").blocks:
        if isinstance(block, Table):
            lines += [block.title, *(f"{column.span or ''} {column.heading}" for column in block.columns)]
        if isinstance(block, Figure):
            lines.append(block.title)
        if isinstance(block, Table | Figure):
            lines += block.footnotes
        elif not (isinstance(block, Paragraph) and block.style == "listing"):
            lines.append(block.text)
    return "\n".join(lines)


@pytest.mark.parametrize("template", sorted(TEMPLATES))
def test_every_template_has_its_charts_and_a_report_without_advice(template):
    design = cs.design(plan_of(template))
    for chart in design.charts():
        assert cs.plot(design, chart).title.text
    text = words(design)
    for unwanted in ("is left out", "add to the plan", "simulate the plan", "For its power", "--", "There will be"):
        assert unwanted not in text
    assert text.count("Assumptions: ") <= 1


def test_a_model_has_its_alpha_by_normal_theory_and_no_invented_cases():
    design = cs.design(plan_of("cdisc"))
    assert "at most 0.025 by normal theory" in design.summary()
    assert "at each alpha" not in words(design)
    endpoints, boundaries = design.tables()[:2]
    assert endpoints.data["target_ve"] == [0.6, None]
    assert boundaries.data["cases"] == [53, 106, 151, None, None, None]


def test_a_harm_endpoint_alone_has_no_efficacy_and_no_strategy():
    text = words(cs.design(plan_of("cdisc-rest"))).lower()
    assert "rejection boundary" in text
    for unwanted in ("efficacy", "strategy", "1 endpoint"):
        assert unwanted not in text


def test_co_primary_endpoints_are_no_hierarchy():
    design = cs.design(plan_of("cdisc-ensemble"))
    text = design.protocol()
    assert "each is tested at the full alpha" in text
    assert "The alpha is then recycled to Severe" in text
    assert "recycled to Day 28" not in text
    assert text.count("(SPRT)") == 1
    assert design.tables()[0].data["weight"].tolist() == [1, 1, 0]


def test_an_analysis_at_a_date_is_not_at_a_number_of_cases():
    design = cs.design(plan_of("cdisc-fluzone")).primary
    for each in (design, design.nominal):
        assert "one analysis, of every case up to 2013-04-30." in each.rules_text()
        assert cs.plot(each, "power").title.text


def test_clusters_that_the_plan_does_not_enrol_are_only_needed():
    text = cs.design(plan_of("cdisc-ebola")).protocol()
    assert "The design needs 74 vaccine and 74 control clusters" in text
    assert "The plan's enrolment is 5,415 participants" in text
    assert "randomisation test" in text


def test_futility_that_would_stop_a_significant_trial_is_warned_of():
    futility = {"rule": "spending", "function": "hsd", "parameter": -2}
    plan = cs.Plan(null_ve="20%", target_ve="65%", ratio=2, looks=[50, 100, 140], futility=futility)
    summary = cs.design(plan).summary()
    assert "p-value of 0.0205 is already below the alpha of 0.025" in summary
    assert "The plan's power of 90% sets the beta" in summary
    assert "Warning" not in cs.design(plan.changed(power="99%")).summary()
