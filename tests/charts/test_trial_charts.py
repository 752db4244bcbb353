import pytest

import casesplit as cs
from casesplit.charts.export import render

SOLVED = cs.Plan(target_ve=0.8, looks=3, harm={"tail": 0.05})
RESULTS = {
    "design": lambda: cs.design(SOLVED),
    "every case": lambda: cs.design(SOLVED.changed(looks="every", cases=40)),
    "designs": lambda: cs.compare_designs({"one": SOLVED.changed(looks=1), "three": SOLVED}),
    "monitoring": lambda: cs.monitor(SOLVED, [(3, 8)]),
    "detection": lambda: cs.safety.detect(rate=0.001, participants=100),
    "events": lambda: cs.safety.events(cs.example("synthetic-adverse-events.csv")),
    "harm": lambda: cs.safety.harm(tail=0.05, max_cases=15),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_chart_is_drawn_under_its_title(name):
    result = RESULTS[name]()
    for chart in (cs.plot(result, kind) for kind in result.charts()):
        svg = render(chart, ".svg").decode()
        assert chart.to_dict()["title"]["text"] in svg
        assert "NaN" not in svg
