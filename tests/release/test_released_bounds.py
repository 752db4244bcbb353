"""A plan is solved afresh at each look, so a running trial's bounds must come out as the release gave them."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import casesplit as cs

RELEASED = [json.loads(line) for line in Path(__file__).with_name("bounds.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("released", RELEASED, ids=lambda released: released["plan"].get("success", {}).get("rule"))
def test_bounds_and_decisions_are_those_of_the_release(released):
    design = cs.design(cs.Plan(**released["plan"]))
    assert design.bounds.cases.tolist() == released["cases"]
    assert design.bounds.listed() == (released["success"], released["futility"])
    for before in released["runs"]:
        expected = before["success"], before["futility"], before["decisions"]
        rows = None
        if design.thresholds:
            # The one correction: from the row at which the release passed alpha, it is now held, unless as written.
            to_the_letter = outcome(replace(design, plan=design.plan.changed(as_written=True)), before["table"])
            assert to_the_letter[0] == expected[0]
            assert to_the_letter == expected or design.plan.futility.rule == "counts"
            most = max(design.plan.alpha, design.alpha) + 1e-8
            rows = next((row for row, alpha in enumerate(before["alphas"]) if alpha > most), None)
        assert [column[:rows] for column in outcome(design, before["table"])] == [column[:rows] for column in expected]


def outcome(design, table):
    run = cs.monitor(design, table)
    return *(bounds[: run.tested] for bounds in run.bounds.listed()), run.decisions
