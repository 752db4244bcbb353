"""The estimate after stopping, design priors, assurance and borrowing."""

import subprocess
import sys

import numpy as np
import pytest
import slow
from scipy import integrate, stats

import casesplit as cs
from casesplit.designs.borrowing import PriorInfluence
from casesplit.designs.case_count import candidate
from casesplit.plan.plan import parse_plan

PFIZER = cs.read_plan(cs.example("pfizer.toml"))
PRIORS = ["normal(ve=50%, sd=0.5)", "normal(ve=30%, sd=0.25)", "normal(ve=0%, sd=0.5)"]
SMALL = {"target_ve": 0.7, "null_ve": 0, "looks": [12, 24, 36]}
COUNTS = {"rule": "counts", "at_least": [8, 12, 12]}
PLANS = {
    "posterior, 2:1": SMALL
    | {"ratio": 2, "success": {"rule": "posterior"}, "futility": {"rule": "predictive", "below": 0.1}},
    "mixture": SMALL | {"success": {"rule": "posterior", "prior": "robust(8, 40)"}},
    "non-binding": SMALL | {"futility": COUNTS},
    "binding": SMALL | {"futility": COUNTS | {"binding": True}, "alpha": 0.05},
    "Wald": SMALL | {"success": {"statistic": "wald", "function": "pocock"}},
    "every case": SMALL | {"looks": "every", "cases": 24, "futility": {"rule": "predictive", "below": 0.05}},
    "control cases": SMALL | {"looks": [8, 16, 24], "count": "control", "futility": COUNTS},
    "harm": SMALL | {"harm": {"tail": 0.05}, "futility": {"rule": "counts", "at_least": [11, 16, 16]}},
    "risk ratio": {"scale": "risk ratio", "null_ve": "RR 4", "target_ve": "RR 1", "looks": [15, 30]},
}


def test_pfizers_plan_gives_the_values_summed_in_r():
    result = cs.design(PFIZER.changed(design_prior=PRIORS), at=[0.45], estimation=True)
    assert "Coverage falls below 95%, to 90.4% for the credible interval (at a VE of 45%)" in result.summary()
    fields, keys = result.to_dict(), ("bias", "mse", "width", "coverage")
    at_45 = [fields["characteristics"][0][key] for key in keys]
    assert at_45 == pytest.approx([0.0408054310223, 0.11748618314, 0.865634134958, 0.903723779565], abs=1e-10)
    assert [under["prior"] for under in fields["design_priors"]] == PRIORS
    sceptical = [
        fields["design_priors"][2][key] for key in ("assurance", "correct_given_success", "expected_cases", *keys)
    ]
    in_r = [
        0.0873187316046,
        0.986894885684,
        56.9741067998,
        0.0289060974934,
        0.102000308067,
        1.22925520099,
        0.952232115467,
    ]
    assert sceptical == pytest.approx(in_r, abs=1e-9)


def path_to(design, vaccine, control):
    """A table of looks that reaches this split without crossing any earlier boundary."""
    bounds, rows = design.bounds, [(vaccine, control)]
    counted = vaccine + control if bounds.count == "all" else control
    for look in reversed(range(np.searchsorted(bounds.cases, counted))):
        cases, (later, later_control) = int(bounds.cases[look]), rows[0]
        least = max(bounds.success[look] + 1, cases - later_control if bounds.count == "all" else 0)
        assert least <= later
        rows.insert(0, (least, cases - least if bounds.count == "all" else cases))
    looks = dict(zip(("vaccine_cases", "control_cases"), map(list, zip(*rows, strict=True)), strict=True))
    return looks | {"safety_only": [False] * (len(rows) - 1) + [counted not in bounds.cases]}


@pytest.mark.parametrize("name", PLANS)
def test_the_estimates_are_those_that_monitor_reports(name):
    design = cs.design(cs.Plan(**PLANS[name]), estimation=True)
    ends, reported = design.estimation.endings, design.estimation.reported
    plausible = np.flatnonzero(ends.vaccine <= 40)
    for end in plausible[np.linspace(0, plausible.size - 1, 7).astype(int)]:
        run = cs.monitor(design, path_to(design, ends.vaccine[end], ends.control[end]))
        assert run.decision != "continue"
        look, stagewise = run.deciding_look, run.adjusted
        estimate, credible = run.estimate_at(look), run.posterior(look).interval(run.level)
        expected = {
            "posterior": (credible.median, credible.upper, credible.lower),
            "alpha_adjusted": (estimate.ve, estimate.upper, estimate.lower),
            "unadjusted": (estimate.ve, *run.primary(look).interval(run.level)[::-1]),
            "stagewise": (stagewise.median, stagewise.upper, stagewise.lower),
        }
        for method, values in reported.items():
            assert [-np.expm1(column[end]) for column in values] == pytest.approx(expected[method], rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", PLANS)
def test_the_endings_are_the_whole_trial_and_the_stagewise_interval_covers(name):
    design = cs.design(cs.Plan(**PLANS[name]), estimation=True)
    estimation, plan, harm = design.estimation, design.plan, design.harm
    ends, alarms = estimation.endings, harm and dict(zip(harm.cases, harm.bounds, strict=True))
    *_, cases = slow.case_by_case(design.bounds, plan.null_share, alarms, most=120)
    chances = estimation.chances_at(plan.null_ve)
    assert (chances.sum(), chances @ (ends.vaccine + ends.control)) == pytest.approx((1, cases))
    for ve in np.linspace(plan.null_ve, 0.95, 30):
        assert estimation.at(ve).methods["stagewise"].coverage >= estimation.level


def test_an_empty_arm_counts_in_coverage_alone():
    fields = cs.design(cs.Plan(target_ve=0.9, looks=[20]), at=[0.9, 1], estimation=True).to_dict()["characteristics"]
    vaccine, share = np.arange(21), slow.share(0.9)
    chances, limits = stats.binom.pmf(vaccine, 20, share), [stats.binomtest(v, 20).proportion_ci() for v in vaccine]
    errors = np.log(vaccine[1:-1] / (20 - vaccine[1:-1]) / 0.1)
    assert fields[0]["empty_arm"] == pytest.approx(chances[0] + chances[-1])
    assert fields[0]["bias"] == pytest.approx(np.average(errors, weights=chances[1:-1]))
    assert fields[0]["unadjusted"]["coverage"] == pytest.approx(
        chances @ [low <= share <= high for low, high in limits]
    )
    assert (fields[1]["bias"], fields[1]["coverage"], fields[1]["empty_arm"]) == (None, 1, 1)


@pytest.mark.parametrize("name", ["mixture", "harm", "control cases"])
def test_a_design_prior_averages_the_figures_at_each_ve(name):
    design = cs.design(cs.Plan(**PLANS[name], design_prior="uniform_ve(-20%, 80%)"), estimation=True)
    ves = np.linspace(-0.2, 0.8, 401)[:-1] + 1 / 800
    at, (under,) = design.at_ves(ves), design.design_priors
    expected = [at.power.mean(), at.power[ves > 0].sum() / at.power.sum(), at.expected_cases.mean()]
    assert [under.assurance, under.correct_given_success, under.expected_cases] == pytest.approx(expected, rel=1e-4)
    evaluations = [design.estimation.at(ve) for ve in ves]
    for method, averaged in design.estimation.by_prior[0].methods.items():
        bias, mse, coverage, width = np.transpose([each.methods[method] for each in evaluations])
        counted = [1 if method == "posterior" else 1 - each.empty_arm for each in evaluations]
        expected = np.average([bias, mse, width], axis=1, weights=counted)
        assert [averaged.bias, averaged.mse, averaged.width] == pytest.approx(expected, abs=1e-5)
        assert averaged.coverage == pytest.approx(coverage.mean(), abs=1e-3)  # it jumps between the VEs


def test_a_credible_interval_covers_exactly_under_its_own_prior_whatever_the_stopping():
    plan = cs.Plan(**PLANS["mixture"], design_prior=["robust(8, 40)", "student_t(2, 0, 1)"])
    own, heavy_tailed = cs.design(plan, estimation=True).to_dict()["design_priors"]
    assert own["coverage"] == pytest.approx(0.95, abs=1e-9)
    assert heavy_tailed["mse"] is None


def test_one_design_prior_is_stored_as_it_was():
    one, several = PFIZER.changed(design_prior="beta(5, 12)"), PFIZER.changed(design_prior=PRIORS)
    assert 'design_prior = "beta(5, 12)"' in one.to_toml()
    assert cs.design(one).to_dict()["assurance"] == pytest.approx(0.6354514, abs=1e-7)
    assert parse_plan(several.to_toml()) == several


def test_the_fewest_cases_for_an_assurance():
    plan = cs.Plan(target_ve=0.7, assurance=0.7, design_prior=["normal(ve=75%, sd=0.5)", "normal(0, 1)"])
    design = cs.design(plan)
    belief = stats.norm(np.log(0.25), 0.5)

    def success(log_ratio):
        return belief.pdf(log_ratio) * stats.binom.cdf(
            design.bounds.success[0], design.total, slow.share(-np.expm1(log_ratio))
        )

    assert design.assurance == pytest.approx(integrate.quad(success, -6, 3)[0])
    assert design.assurance >= 0.7 > max(candidate(design.plan, total).assurance for total in range(1, design.total))
    assert design.power < 0.9
    assert design.meets_power
    assert "below the plan's" not in design.summary()
    assert "The assurance, 42.63%, is below the plan's 70%" in cs.design(plan.changed(cases=20)).summary()


@pytest.mark.parametrize("keys", [{"null_ve": 0}, {"looks": 3, "ratio": 3}, {"success": {"rule": "posterior"}}])
def test_the_search_for_an_assurance_stops_only_below_the_smallest_total(keys):
    design = cs.design(cs.Plan(target_ve=0.7, assurance=0.6, design_prior="normal(ve=70%, sd=0.4)", **keys))
    assert not any(candidate(design.plan, total).has_power for total in range(1, design.total))


def test_a_plain_design_does_not_load_the_splines_of_pooling():
    code = "import sys, casesplit.designs.design; sys.exit('scipy.interpolate' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"assurance": 0.8, "design_prior": PRIORS}, "no number of cases gives 80% assurance: the ceiling is 75.0%"),
        ({"assurance": 0.6, "design_prior": PRIORS, "success": {"min_estimate": 0.5}}, "the ceiling is 50.0%"),
        ({"assurance": 0.74, "design_prior": PRIORS}, "at 5,000 cases it is 7.*ceiling is 75.0%.*set max_cases"),
        ({"assurance": 0.8}, "assurance needs a design_prior"),
        ({"assurance": 0.5, "design_prior": PRIORS, "success": {"rule": "optimal"}}, "assurance cannot size"),
        ({"design_prior": []}, "design_prior lists 0 priors"),
        ({"design_prior": ["pfizer", "beta(0, 0)"]}, "improper"),
        ({"clusters": {"size": 100, "control_risk": 0.05, "cv": 0.3, "control_clusters": 5}}, "randomises clusters"),
        ({"count": "control", "looks": [30], "harm": {"tail": 0.01}}, "without .harm."),
        ({"count": "control", "looks": [30], "design_prior": "pfizer"}, "more than 20,000 vaccine cases"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(cs.InputError, match=message):
        cs.design(cs.Plan(target_ve=0.6, **keys), estimation=True)


def test_each_endpoint_is_evaluated_at_its_own_alpha():
    halves = [{"name": "Any", "weight": 0.5}, {"name": "Severe", "weight": 0.5, "looks": [15, 30]}]
    trial = cs.design(cs.Plan(**SMALL, design_prior=PRIORS[0], endpoints=halves), estimation=True)
    alone = cs.design(cs.Plan(**SMALL | {"looks": [15, 30]}, design_prior=PRIORS[0], alpha=0.0125), estimation=True)
    for key in ("characteristics", "design_priors"):
        assert trial.to_dict()["endpoints"][1][key] == alone.to_dict()[key]
    assert "Severe: Coverage and width of the intervals" in str(trial)


def test_each_weight_is_the_design_with_that_prior_and_the_same_thresholds():
    rule = {"rule": "posterior", "prior": "robust(8, 40, vague=25%)", "interim": 0.995, "final": 0.975}
    plan = cs.Plan(**SMALL, success=rule, futility={"rule": "predictive", "below": 0.05})
    design = cs.design(plan, estimation=True)
    borrowing = design.to_dict()["borrowing"]
    rows = {row["weight"]: row for row in borrowing["weights"]}
    for weight, prior in {0: "pessimistic", 0.3: "robust(8, 40, vague=70%)", 0.75: rule["prior"]}.items():
        other = cs.design(plan.changed(success={"prior": prior}))
        assert (rows[weight]["alpha"], rows[weight]["power"]) == pytest.approx((other.alpha, other.power))
    assert rows[0]["alpha"] < rows[0.75]["alpha"] < rows[1]["alpha"]
    conflicting, *_, agreeing = borrowing["by_ve"]
    assert conflicting["borrowed_cases"] < agreeing["borrowed_cases"] < borrowing["most_borrowed_cases"]


def test_a_prior_with_no_effective_sample_size_still_lends_cases():
    design = cs.design(cs.Plan(**SMALL, success={"rule": "posterior", "prior": "student_t(3, 0, 1)"}), estimation=True)
    influence = PriorInfluence(design.estimation)
    assert "no effective sample size, since its tails" in influence.worth()
    assert np.isnan(influence.borrowed).any()
    assert all(0 < cases < 10 for cases in influence.by_ve.data["borrowed_cases"][:3])


def test_the_sap_text_names_the_analyses_that_have_a_boundary():
    futility = {"rule": "predictive", "below": 0.05, "at": [1]}
    design = cs.design(cs.Plan(target_ve=0.6, looks=[32, 62, 164], success={"rule": "posterior"}, futility=futility))
    crossing = f"at least {design.bounds.futility[0]} cases in the vaccine arm at analysis 1."
    assert f"the futility boundary is crossed with {crossing}" in design.protocol()
