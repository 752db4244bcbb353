import json
import pickle
import re

import pytest

import casesplit as cs


def trial(*endpoints, **keys):
    named = [{"name": name, **own} for name, own in zip("ABCDEFG", endpoints, strict=False)]
    return cs.Plan(**{"target_ve": "60%", "looks": [40, 80], "endpoints": named, **keys})


HOLM = {"weight": 0.5, "passes": {"B": 1}}, {"weight": 0.5, "passes": {"A": 1}}


def test_with_no_weights_the_endpoints_are_in_order():
    graph = trial({}, {}, {}).graph
    assert graph.weights.tolist() == [1, 0, 0]
    assert graph.transitions.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_a_platform_gives_each_arm_its_own_alpha_and_doses_share_one():
    arms = [{"data": {"vaccine": arm}} for arm in ("Low", "High", "Low")]
    assert trial(*arms).graph.weights.tolist() == [1, 0, 0]
    platform = trial(*arms, share_alpha=False)
    assert platform.graph.weights.tolist() == [1, 1, 0]
    assert platform.graph.transitions.tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 0]]
    assert "Each vaccine arm has its own one-sided type I error" in cs.design(platform).summary()


def test_an_endpoint_takes_what_it_does_not_give_from_the_top():
    top = {"success": {"rule": "spending", "function": "hsd", "parameter": -4}, "harm": {"tail": 0.01}}
    plan = trial(
        {"null_ve": "0%", "success": {"parameter": -2}, "harm": {"false_alarm": 0.05}},
        {"success": {"function": "pocock"}, "harm": False, "cases": 40},
        {"success": {"rule": "nominal", "levels": [0.001, 0.02]}, "looks": [10, 30]},
        **top,
    )
    a, b, c = (endpoint.plan for endpoint in plan.endpoints.values())
    assert (a.null_ve, a.success.function, a.success.parameter, a.harm.tail) == (0, "hsd", -2, None)
    assert (b.null_ve, b.success.parameter, b.harm) == (0.3, None, None)
    assert cs.design(b).bounds.cases.tolist() == [20, 40]
    assert (c.success.rule, c.looks, c.harm.tail) == ("nominal", (10, 30), 0.01)


def test_the_design_has_the_bounds_of_a_single_plan_at_each_alpha():
    found = cs.design(trial(*HOLM, looks=3)).to_dict()["endpoints"][0]
    alone = cs.design(cs.Plan(target_ve="60%", looks=3, alpha=0.0125))
    assert [look["cases"] for look in found["looks"]] == alone.bounds.cases.tolist()
    assert [at["alpha"] for at in found["at_alpha"]] == [0.0125, 0.025]
    for at in found["at_alpha"]:
        single = cs.design(cs.Plan(target_ve="60%", looks=alone.bounds.cases.tolist(), alpha=at["alpha"]))
        assert [look["success"] for look in at["looks"]] == single.bounds.success.tolist()
        assert (at["exact_alpha"], at["power"]) == pytest.approx((single.alpha, single.power))


def test_a_stated_rule_says_that_it_cannot_take_more_and_keeps_to_its_share():
    counts = {"rule": "counts", "at_most": [8, 24]}
    assert 0.0125 < cs.design(cs.Plan(target_ve=0.6, looks=[40, 80], success=counts)).alpha < 0.03
    found = cs.design(trial(*HOLM, success=counts))
    assert found.alphas == {"A": [0.0125], "B": [0.0125]}
    assert found.designs["A"].bounds.success[0] == 8
    assert found.designs["A"].alpha <= 0.0125
    assert "cannot use recycled alpha" in found.summary()
    assert "applies only until" in found.summary()
    written = cs.design(trial(*HOLM, success=counts, as_written=True))
    assert written.alpha == pytest.approx(2 * written.designs["A"].alpha)
    assert "above the plan's 0.025" in written.summary()


def test_a_follower_is_shown_at_the_cases_that_it_can_expect():
    severe = {"follows": "A", "incidence": {"control_rate": 0.005}}
    found = cs.design(trial({}, severe, incidence={"control_rate": 0.02}))
    assert found.designs["B"].bounds.cases.tolist() == [10, 20]
    assert "take place with those of A, and use its information fraction" in found.protocol()


@pytest.mark.parametrize(
    ("endpoints", "keys", "message"),
    [
        ([{"weight": 0.7}, {"weight": 0.5}], {}, "the weights add up to 1.2"),
        ([{"weight": 0}, {"weight": 0}], {}, "the weights add up to 0"),
        ([{"weight": -0.1}, {"weight": 1}], {}, r"endpoints\[1\].weight is -0.1"),
        ([{"weight": 1}, {}], {}, "no alpha can reach 'B'"),
        ([{"passes": {"Z": 1}}, {}], {}, "passes names 'Z'; the endpoints are 'A', 'B'"),
        ([{"passes": {"A": 1}}, {}], {}, "names the endpoint itself"),
        ([{"passes": {"B": 0.8, "C": 0.8}}, {}, {}], {}, "passes adds up to 1.6"),
        ([{"name": "X"}, {"name": "x"}], {}, "give each its own name"),
        ([{"wieght": 1}], {}, "did you mean weight"),
        ([{"nul_ve": 0}], {}, "did you mean null_ve"),
        ([{}, {"null_ve": "70%"}], {}, "endpoint 'B': target_ve is 60% and null_ve is 70%"),
        ([{}, {"alpha": 0.05}], {}, "within the trial's 0.025"),
        ([{"data": {"onsett": "x"}}], {}, "did you mean onset"),
        ([{}], {"data": {"lag": [14]}}, "data.lag is .*; it must be a number of days"),
        ([{}], {"data": {"cut": "2030-01-01"}}, "each run gives its own cut"),
        ([{"within": "B"}, {"within": "A"}], {}, "in a circle"),
        ([{"follows": "B"}, {"follows": "A"}], {}, "which itself follows"),
        ([{}, {"follows": "A", "looks": [5, 10, 15]}], {}, "give it looks = 2"),
        (HOLM, {"success": {"rule": "nominal", "levels": [0.001, 0.024], "statistic": "cox"}}, "levels for its share"),
        ([{"margins": ["50%"]}, {}], {}, "write each margin as an endpoint"),
        ([{}], {"arms": [{"name": "Low"}]}, "which is no endpoint's data.vaccine"),
        ([{}], {"co_primary": ["Z"]}, "co_primary names 'Z'"),
        ([{}], {"study": {"titel": "x"}}, "did you mean title"),
        (
            [{"data": {"vaccine": "L"}, "passes": {"B": 1}}, {"data": {"vaccine": "H"}}],
            {"share_alpha": False},
            "each arm keeps its own alpha",
        ),
        (
            [{"data": {"vaccine": "L"}}],
            {"arms": [{"name": "L", "opens": "2030-02-01", "closes": "2030-01-01"}]},
            "it must close later",
        ),
    ],
)
def test_a_mistake_is_named(endpoints, keys, message):
    with pytest.raises(cs.InputError, match=message):
        trial(*endpoints, **keys)


def test_a_mistake_at_the_top_is_given_once():
    with pytest.raises(cs.InputError) as refusal:
        trial({}, {}, {}, power="5 %%")
    assert [part.field for part in refusal.value.parts] == ["power"]


def test_the_limits():
    def sized(count, arms, **keys):
        endpoints = [{"name": f"E{n}", "data": {"vaccine": f"V{n % arms}"}} for n in range(count)]
        return cs.Plan(target_ve=0.6, looks=[50], endpoints=endpoints, **keys)

    assert len(sized(20, 10).endpoints) == 20
    assert len(sized(100, 20, share_alpha=False).arms) == 20
    for arguments, message in {(21, 1): "the limit is 20", (5000, 1): "the limit is 100"}.items():
        with pytest.raises(cs.InputError, match=message):
            sized(*arguments)
    with pytest.raises(cs.InputError, match="21 vaccine arms; the limit is 20"):
        sized(21, 21, share_alpha=False)


def test_a_plan_with_one_endpoint_stays_as_it_is(tmp_path):
    plain = cs.example("pfizer.toml")
    path = tmp_path / "plan.toml"
    path.write_text(plain.read_text() + '\n[study]\ntitle = "T"\n[data]\ntable = "p.csv"\nvaccine = "V"\n')
    plan = pickle.loads(pickle.dumps(cs.read_plan(path)))
    assert isinstance(plan, cs.Plan)
    assert cs.monitor(plan, [(4, 90)]).to_dict() == cs.monitor(cs.read_plan(plain), [(4, 90)]).to_dict()
    assert (plan.files, plan.study.title) == (["p.csv"], "T")


def test_the_command_line_designs_a_trial_and_draws_its_graph(cli, tmp_path):
    (tmp_path / "t.toml").write_text(trial(*HOLM).to_toml())
    result = cli("design t.toml --json --plot graph.svg").json
    assert "Once the null hypothesis for A is rejected, its alpha is recycled to B." in result["protocol"]
    assert ">0.0125<" in (tmp_path / "graph.svg").read_text()
    assert "design it alone" in cli(f"design t.toml {cs.example('pfizer.toml')}").refusal


RATE, RARE = {"incidence": {"control_rate": "2%"}}, {"incidence": {"control_rate": "0.5%"}}
ENROLLED = {"enrolment": {"participants": 20000, "months": 3}}


@pytest.mark.parametrize(
    ("top", "first", "second", "has_power"),
    [
        ({}, {}, {"follows": "A"}, False),
        (RATE, {}, {"follows": "A"}, False),
        (RATE, {}, {"follows": "A", "incidence": {"lag_days": 14}}, False),
        ({}, {}, {"follows": "A", **RARE}, False),
        (RATE | ENROLLED | {"analysis_at": 12, "looks": 1}, {}, {}, False),
        (RATE, {}, {}, True),
        ({}, {}, {"follows": "A", "looks": [10, 20]}, True),
        (RATE, {}, {"follows": "A", **RATE}, True),
        ({}, RATE, {"follows": "A", **RARE}, True),
        ({}, {"data": {"vaccine": "X"}}, {"follows": "A", "data": {"vaccine": "Y"}}, True),
    ],
)
def test_an_endpoint_has_power_only_if_its_cases_are_known(top, first, second, has_power):
    design = cs.design(trial(first, second, **top))
    primary, secondary = json.loads(design.to_json())["endpoints"]
    assert primary["power"] > 0
    assert (secondary["power"] is not None) == (secondary["at_alpha"][0]["power"] is not None) == has_power
    (of_second,) = (paragraph for paragraph in design.methods() if re.match(r"Endpoints? (A and )?B ", paragraph))
    assert ("the power is" in of_second) == has_power


def test_a_simulation_gives_no_chance_that_rests_on_a_borrowed_rate():
    run = cs.simulate(trial({}, {"follows": "A"}, RARE, **RATE, **ENROLLED), trials=100, seed=1)
    result = json.loads(run.to_json())
    assert [endpoint["success"] for endpoint in result["endpoints"]] == [result["any"], None, None]
    assert result["all"] is None and "No power is given for B and C" in run.summary()
