"""A plan is solved afresh at each look, so a running trial's bounds must come out as the release gave them."""

import json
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
        run = cs.monitor(design, before["table"])
        success, futility = (bounds[: run.tested] for bounds in run.bounds.listed())
        assert (success, futility, run.decisions) == (before["success"], before["futility"], before["decisions"])
