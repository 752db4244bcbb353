import contextlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import casesplit as cs
from casesplit.plan.file import TEMPLATES, template_text
from casesplit.plan.mistakes import _sections_of
from casesplit.plan.plan import parse_plan
from casesplit.plan.scenario import Scenario
from casesplit.plan.sections import TrialKeys
from casesplit.sequential.rules import FUTILITY_RULES, SUCCESS_RULES

COUNTS = {"rule": "counts", "at_most": [3, 9]}


def test_every_mistake_at_once():
    with pytest.raises(cs.InputError) as caught:
        parse_plan(
            'target_ve = "30%"\nnull_ve = "60%"\npowr = 0.9\nalpha = 2.5\nlooks = [10, true]\n'
            '[success]\nrule = "postrior"\nfinl = 0.9\nratio = 2\n[futility]\nrule = "predictive"\n'
        )
    for part in (
        "powr is not a key; did you mean power?",
        'alpha is 2.5; write "2.5%" or 0.025',
        "looks is '[10, True]'",
        "success.rule is 'postrior'; did you mean posterior?",
        "success.finl is not a key; did you mean final?",
        "success.ratio belongs at the top",
        "target_ve is 30% and null_ve is 60%",
        "futility.below is missing",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target_ve": 60}, r'^target_ve is 60; write "60%" or 0.6$'),
        ({"looks": [50, 50]}, "must rise"),
        ({"looks": [10**9]}, "limit is 20,000"),
        ({"looks": 164}, r"write \[164\]"),
        ({"max_cases": 10**9}, "limit is 20,000"),
        ({"max_cases": True}, "whole number"),
        ({"looks": 2, "timing": [0.5, 0.9]}, "end at 1"),
        ({"looks": 2, "success": COUNTS}, "needs looks as a list"),
        ({"looks": [10, 20, 30], "success": COUNTS}, "has 2 values, but the plan has 3 analyses"),
        ({"looks": [2, 20], "success": COUNTS}, "has 3 where looks has only 2"),
        ({"success": {"rule": "spending", "function": "hsd"}}, "success.parameter is missing"),
        ({"success": {"rule": "spending", "final": 0.9}}, "success.final does not go with"),
        ({"success": {"rule": "posterior", "prior": "haldane"}}, "improper"),
        ({"looks": 2, "futility": {"rule": "spending", "at": [32]}}, "number the analyses from 1"),
        ({"futility": {"rule": "optimal"}}, "sets both boundaries"),
        ({"looks": 3, "success": {"at": [1, 2]}}, "success.at leaves out the final analysis"),
        ({"looks": 3, "success": {"rule": "sprt"}}, 'write looks = "every"'),
        ({"looks": 3, "success": {"rule": "nominal", "levels": [0.01, 0.02]}}, "success.levels has 2 values"),
        ({"success": {"rule": "nominal", "levels": 0.95}}, "one-sided alphas"),
        ({"looks": 2, "success": {"function": "given", "spent": [0.01, 0.05]}}, "above alpha"),
        ({"looks": 2, "success": {"function": "given", "spent": [0.02, 0.01]}}, "cumulative"),
        ({"success": {"function": "given"}}, "success.spent is missing"),
        ({"success": {"rule": "classical", "function": "wang-tsiatis"}}, "needs its delta"),
        ({"success": {"rule": "classical", "function": "hsd"}}, "success.function is 'hsd'; use one of pocock"),
        ({"success": {"rule": "posterior", "statistic": "cox"}}, 'choose the rule "classical" or "nominal" or'),
        ({"success": {"statistic": "cox", "calculation": "exact"}}, 'write calculation = "normal"'),
        ({"looks": 3, "futility": {"rule": "predictive", "below": [0.1] * 3}}, "futility is tested at 2 analyses"),
        ({"futility": {"rule": "confidence", "ve": 0.4, "level": 0.05}}, "not its alpha"),
        ({"futility": {"below": 0.1}}, "futility.rule is missing"),
        ({"count": "placebo"}, "use one of all, control"),
        ({"count": "control", "looks": [15_000]}, "the limit is 11,764"),
        ({"margins": [0, "RR 1.5"]}, "from the lowest VE"),
        ({"null_ve": "RR 0"}, "a risk ratio must be above 0"),
        ({"harm": {}}, "harm.tail or false_alarm"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(cs.InputError, match=message):
        cs.Plan(**{"target_ve": 0.6, **keys})


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ("[enrollment]\nmonths = 6", "the section is [enrolment]"),
        ("randomized = 20000", "participants = 20000"),
        ("sample_size = 20000", "participants = 20000"),
        ("analyses = 3", "looks = 3 for two interim analyses"),
        ("analyses = [50, 100]", "looks = [50, 100, 150]"),
        ("kMax = 3\ntiming = [0.3, 0.6, 1]", "looks = 3"),
        ("events = 150", "cases = 150"),
        ("looks = 2\ninformation_fraction = [0.5, 1]", "timing = [0.5, 0.75, 1]"),
        ("looks = [0.5, 1]", "timing = [0.5, 1]"),
        ("sided = 2", "alpha = 0.025 for a two-sided 0.05"),
        ("[futility]\nrule = 'spending'\nbeta = 0.1", "at the top of the file, write 1 - beta"),
        ("sfu = 'sfLDOF'", 'function = "obrien-fleming"'),
        ("[efficacy]\nfunction = 'OF'", "the section [success]"),
        ("[success]\nfunction = 'OF'", 'rule = "classical" for the original boundary'),
        ("[success]\nrule = 'Pocock'", 'rule = "spending" for Lan-DeMets'),
        ("incidence = 0.02", "control_rate = 0.02"),
        ("[incidence]\nattack_rate = 0.02", "cases per person-year"),
        ("[incidence]\nrate = 0.02", "control_rate = 0.02"),
        ("[enrolment]\nrate = 500", "months = 6"),
        ("[enrolment]\ndropout = 0.1", "under [incidence], write the dropouts per person-year"),
        ("[enrolment]\ndropout_rate = 0.1", "belongs under [incidence]"),
        ("participants = 20000", "belongs under [enrolment]"),
        ("[data]\nalpha = 0.05", "belongs at the top"),
        ("[harm]\nalpha = 0.05", "tail = 0.05"),
        ("[clusters]\nsize = 9\ncontrol_risk = 0.1\ncv = 0.2\nk = 0.2", "use one of size"),
        ("[[endpoints]]\nname = 'Any'\nbeta = 0.1", "power = 0.9"),
        ("[enrolment]\nparticipants = 20,000", "numbers take no commas"),
    ],
)
def test_the_fields_words_get_one_message_with_our_key(lines, advice):
    with pytest.raises(cs.InputError) as caught:
        parse_plan(f'target_ve = "60%"\n{lines}')
    assert len(caught.value.parts) == 1 and advice in str(caught.value)


def test_another_name_for_a_required_key_is_one_mistake():
    with pytest.raises(cs.InputError, match=r'^ve is not a key; .* target_ve = "60%"'):
        parse_plan("ve = 0.6")


def test_a_ratio_as_protocols_write_it():
    assert cs.Plan(target_ve=0.6, ratio="2:1") == cs.Plan(target_ve=0.6, ratio=2)


def test_each_mistake_names_its_key_and_none_follows_from_another():
    with pytest.raises(cs.InputError) as caught:
        cs.Plan(
            target_ve=0.6,
            loks=3,
            timing=[0.5, 0.7, 1],
            success={"function": "hsd", "min_estimate": 50, "at": [3]},
            futility={"rule": "conditional-power", "below": [0.1, 2], "level": 0.9},
            harm={"tail": 5},
        )
    assert {part.field for part in caught.value.parts} == {
        "loks",
        "success.min_estimate",
        "success.parameter",
        "futility.below[2]",
        "futility.level",
        "harm.tail",
    }


def test_numbers_as_r_gives_them():
    keys = {"success": {"rule": "counts", "at_most": np.array([3.0, 9.0])}, "futility": {"rule": "spending", "at": 1.0}}
    plan = cs.Plan(target_ve=0.6, looks=np.array([20.0, 40.0]), ratio=np.int64(2), **keys)
    assert (plan.looks, plan.success.at_most, plan.futility.at) == ((20, 40), (3, 9), (1,))
    assert cs.Plan(target_ve=0.6, looks=1.0, cases=100.0, null_ve=None) == cs.Plan(target_ve=0.6, looks=1, cases=100)


def test_every_key_is_described_and_the_signature_names_the_plans_own():
    for section in (cs.EndpointPlan, *SUCCESS_RULES.values(), *FUTILITY_RULES.values()):
        bare = [key for key, field in section.model_fields.items() if not field.description and key != "rule"]
        assert not set(bare) - set(Scenario.model_fields)
    named = set(inspect.signature(cs.Plan.__init__).parameters) - {"self", "folder", "endpoints", "sections"}
    assert named == set(cs.EndpointPlan.model_fields) - set(Scenario.model_fields)


@pytest.mark.parametrize("template", [name for name in TEMPLATES if "[[endpoints]]" not in template_text(name)])
def test_a_plan_survives_its_own_toml(template):
    plan = parse_plan(template_text(template)).changed(null_ve="-150%", harm={"false_alarm": 0.05})
    assert parse_plan(plan.to_toml()) == plan


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_plans_saved_on_windows(encoding, tmp_path):
    text = "# Étude de phase 3\n" + template_text("pfizer")
    (tmp_path / "a.toml").write_text(text, encoding, newline="\r\n")
    assert cs.read_plan(tmp_path / "a.toml") == parse_plan(text)


words = st.sampled_from(["every", "none", "60%", "pfizer", "posterior", "counts", "spending", "hsd", "predictive"])
scalars = st.one_of(
    st.none(), st.booleans(), st.integers(-2, 40), st.floats(), st.floats(0, 1), st.text(max_size=4), words
)
values = scalars | st.lists(scalars, max_size=3)
rule_keys = sorted({key for rule in (*SUCCESS_RULES.values(), *FUTILITY_RULES.values()) for key in rule.model_fields})
sections = st.dictionaries(st.sampled_from(rule_keys), values, max_size=3)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from([*cs.EndpointPlan.model_fields, "self", ""]), values | sections, max_size=3))
def test_any_keys_give_a_plan_or_a_message(keys):
    with contextlib.suppress(cs.InputError):
        plan = cs.Plan(**{"target_ve": 0.8, **keys})
        assert parse_plan(plan.to_toml()).to_toml() == plan.to_toml()


def test_the_reference_names_every_key():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "plan-file.md").read_text("utf-8")
    sections = [cs.EndpointPlan, TrialKeys]
    for section in sections:  # it grows as the sections inside each are found
        sections += [inner for key in section.model_fields for inner in _sections_of(section, key)]
    keys = {key for section in sections for key in section.model_fields}
    assert {"drop", "strength", "at_least"} <= keys
    assert not keys - set(re.findall(r"`\[*(\w+)", page))
