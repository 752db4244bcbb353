from pathlib import Path

import pytest

import casesplit as cs


def test_init_then_design_then_monitor(cli):
    assert cli("init").status == 0
    plan = cs.read_plan("plan.toml")
    assert cli("design plan.toml --at 30% -50% --json").json == cs.design(plan, at=[0.3, -0.5]).to_dict()
    looks = cs.example("pfizer-looks.csv")
    assert cli(f"monitor plan.toml {looks} --json").json == cs.monitor(plan, looks).to_dict()


def test_init_never_overwrites(cli):
    Path("plan.toml").write_text("mine")
    assert "exists" in cli("init --template fixed").refusal
    assert Path("plan.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"), [("target_ve = 60%", "line 1"), ("", "target_ve is missing"), ("a = " + "[" * 9999, "TOML")]
)
def test_broken_plans(cli, text, message):
    Path("plan.toml").write_text(text)
    assert message in cli("design plan.toml").refusal
