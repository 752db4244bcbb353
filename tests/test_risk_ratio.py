"""A harm endpoint is worded as a risk ratio in every result, table and chart, and never as a negative efficacy."""

import html
import re

import pytest

import casesplit as cs

HARM = {"scale": "risk ratio", "null_ve": "RR 10", "target_ve": "RR 1", "looks": [8, 12, 20]}
CALENDAR = {"enrolment": {"participants": 60_000, "months": 12}, "incidence": {"control_rate": "0.05%"}}
RULES = [
    {"success": {"function": "pocock", "min_estimate": "RR 3"}, "futility": {"rule": "confidence", "ve": "RR 2"}},
    {"success": {"rule": "posterior", "prior": "jeffreys"}, "futility": {"rule": "posterior", "below": 0.01}},
    {"success": {"statistic": "wald"}, "margins": ["RR 5"], "futility": {"rule": "conditional-power", "below": 0.01}},
    {"looks": "every", "cases": 20, "success": {"rule": "sprt"}, "harm": {"tail": 0.01}},
]
# A prior is stated on the scale that its user chose.
AS_EFFICACY = re.compile(r"\bVE\b|(?i:vaccine efficacy)|efficacy (is|of|differs)|[-\u2212]\d\d[\d,.]*%")


def assert_worded_as_a_ratio(text):
    assert not [text[max(match.start() - 60, 0) : match.end() + 40] for match in AS_EFFICACY.finditer(text)]
    assert "risk ratio" in text.lower() or "RR " in text


def everything(result):
    """All of a result's words, with the titles and axes of its charts."""
    charts = [result.plot(name).to_json(indent=None) for name in result.charts()]
    return " ".join([str(result.details()), *result.methods(), *(str(table) for table in result.appendix()), *charts])


@pytest.mark.parametrize("rules", RULES, ids=["spending", "posterior", "margins", "sprt"])
def test_design_and_monitoring(rules):
    plan = cs.Plan(**HARM | rules)
    for result in (cs.design(plan), cs.monitor(plan, [(7, 1)]), cs.monitor(plan, [(7, 1), (7, 6)])):
        assert_worded_as_a_ratio(everything(result))


def test_the_interval_runs_from_low_to_high():
    result = cs.monitor(cs.Plan(**HARM | {"looks": [11]}), [(6, 5)])
    assert "1.20 (95% confidence interval 0.305 to 4.97)" in result.summary()  # R's poisson.test(c(6, 5))


@pytest.mark.parametrize("endpoints", [None, [{"name": "First"}, {"name": "Second"}]])
def test_a_harm_is_not_said_to_cross_an_efficacy_boundary(endpoints):
    rows = {"vaccine_cases": [2], "control_cases": [6]} | ({"endpoint": ["First"]} if endpoints else {})
    result = cs.monitor(cs.Plan(**HARM, endpoints=endpoints), rows)
    assert "The rejection boundary is crossed" in result.summary()
    assert "efficacy" not in str(result.details()).lower()


@pytest.mark.parametrize("endpoints", [None, [{"name": "First"}, {"name": "Second"}]])
def test_sample_size_and_simulation(endpoints):
    plan = cs.Plan(**HARM, **CALENDAR, endpoints=endpoints)
    for result in (cs.design(plan), cs.simulate(plan, trials=200)):
        assert_worded_as_a_ratio(everything(result))


def test_a_harm_beside_an_efficacy():
    plan = cs.Plan(target_ve="60%", looks=[100], endpoints=[{"name": "Disease"}, {"name": "Harm", **HARM}])
    rows = {"endpoint": ["Disease", "Harm"], "vaccine_cases": [20, 6], "control_cases": [80, 5]}
    for text in (str(cs.design(plan)), str(cs.monitor(plan, rows))):
        assert "RR 1" in text
        assert not re.search(r"[-\u2212]\d\d[\d,.]*%", text)


def test_participants_and_the_reports_of_a_cut(tmp_path):
    cs.synthetic(3000, shape="strains", ve=-0.2, risk=0.05).write_csv(tmp_path / "people.csv")
    data = {"table": "people.csv", "vaccine": "Vaccine", "end": "end_date", "by": "sex", "strata": "age_group"}
    data |= {"strain": "strain", "waning": True, "risk_at": 180, "poisson": True, "prior": "jeffreys"}
    analyses = [{"label": "From day 7", "data": {"lag": 7}}]
    plan = cs.Plan(tmp_path, **HARM | {"looks": [100]}, data=data, analyses=analyses, report={"prior": True})
    assert_worded_as_a_ratio(everything(cs.cohort(tmp_path / "people.csv", plan=plan)))
    cs.run(plan, cut="2030-12-31", folder=tmp_path / "cuts", formats="html")
    reports = sorted((tmp_path / "cuts").glob("*/*-report-*.html"))
    assert len(reports) == 3
    for report in reports:
        page = re.sub(r"(?s)<(style|pre)\b.*?</\1>|<[^>]*>", " ", report.read_text("utf-8"))
        assert_worded_as_a_ratio(html.unescape(page))
