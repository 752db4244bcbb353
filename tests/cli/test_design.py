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


def test_the_screen_says_how_to_get_the_sap_text(cli):
    cli("init --template fixed")
    assert "For the statistical analysis plan (SAP) text," in cli("design plan.toml").out
    assert "Statistical analysis plan (SAP) text: " in cli("design plan.toml --details").out


@pytest.mark.parametrize("template", ["fixed", "spending", "pfizer"])
def test_a_templates_commented_assumptions_give_a_sample_size(cli, template):
    cli(f"init --template {template}")
    plan, _, assumptions = Path("plan.toml").read_text().partition("your own assumptions.\n")
    Path("plan.toml").write_text(plan + "\n" + "\n".join(line[2:] for line in assumptions.splitlines()))
    assert cli("design plan.toml --json").json["calendar"]["participants"] > 9000
