from xml.etree import ElementTree

import pytest

import casesplit as cs
from casesplit.charts.export import render

RESULTS = {
    "prior": (lambda: cs.prior("student_t(1, 0, 1)", cases=5000), "share of cases"),
    "unbounded prior": (lambda: cs.prior("normal(0, 10000)"), "share of cases"),
    "narrow prior": (lambda: cs.prior("uniform_ve(60%, 61%)", cases=1), "share of cases"),
    "explain": (lambda: cs.explain(20, observed=3, trials=500), "Observed: 3 v 17"),
    "one case": (lambda: cs.explain(1, ve=[1], observed=1, trials=1), "Observed: 1 v 0"),
    "compare": (lambda: cs.compare([(3, 91), (0, 0), (5, 0)], prior="normal(0, 2)"), "3 v 91"),
    "sensitivity": (lambda: cs.sensitivity(8, 162), "worth 436 cases"),
    "pool": (lambda: cs.pool(cs.example("pfizer-subgroups.csv"), "Race"), "Partially pooled VE"),
    "decode": (lambda: cs.decode(94, above=0.9), " 8 86 "),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_chart_draws(name):
    make, expected = RESULTS[name]
    result = make()
    texts = [
        " ".join(ElementTree.fromstring(render(cs.plot(result, chart), ".svg")).itertext()) for chart in result.charts()
    ]
    assert expected in texts[0]
    assert not any("NaN" in text or "undefined" in text for text in texts)


def test_what_was_asked_for_is_the_default_chart_and_table(cli, tmp_path):
    cli("analyze 8 162 --sensitivity --plot a.svg --output a.csv")
    assert "under each prior" in (tmp_path / "a.svg").read_text("utf-8")
    assert "jeffreys" in (tmp_path / "a.csv").read_text("utf-8")
