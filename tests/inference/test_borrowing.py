import math

import numpy as np
import pytest
from scipy import special, stats

import casesplit as cs
from casesplit.inference.borrowing import borrowing_of, effective_cases
from casesplit.inference.posterior.update import posterior
from casesplit.inference.sensitivity import sensitivity_of_rows
from casesplit.priors.spec import parse_prior

ROBUST = "robust(8, 162)"
SMOOTH = [
    ROBUST,
    "robust(20, 50, ratio=2, vague=0)",
    "normal(-1, 0.7)",
    "quantiles(5%=0%, 30%=60%, 95%=90%)",
    "mixture(40% * beta(9, 3), 60% * normal(-1, 0.3))",
    "meta(8 v 162, 30 v 101 at 2)",
]


def by_differences(log_density, ratio):
    """The defining mean of the curvature over one case's information, with no derivative worked out by hand."""
    x, step = np.linspace(-25, 25, 100_001, retstep=True)
    logs, share = log_density(x), special.expit(x[1:-1] + np.log(ratio))
    return np.sum(np.exp(logs[1:-1]) * -np.diff(logs, 2) / step / share / (1 - share))


@pytest.mark.parametrize("spec", SMOOTH)
def test_the_effective_sample_size_meets_its_definition_before_and_after_the_data(spec):
    prior, ratio = parse_prior(spec), 1.2
    before, after = effective_cases(prior, ratio), posterior(prior, 6, 20, ratio)
    assert before == pytest.approx(by_differences(lambda x: prior.log_density(x, ratio), ratio), rel=1e-4)
    assert after.borrowed_cases() + 26 == pytest.approx(by_differences(after.log_density, ratio), rel=1e-4)


@pytest.mark.parametrize("spec", SMOOTH)
def test_the_cases_borrowed_average_to_the_effective_sample_size(spec):
    prior, vaccine = parse_prior(spec), np.arange(31)
    borrowed = posterior(prior, vaccine, 30 - vaccine, 1).borrowed_cases()
    assert posterior(prior, 0, 0, 1).predictive(30) @ borrowed == pytest.approx(effective_cases(prior, 1), rel=1e-6)


def test_closed_forms():
    assert cs.prior("pfizer", ratio=3).effective_cases == pytest.approx(1.700102)
    assert cs.prior("normal(-1, 2)").effective_cases == pytest.approx((2 + 2 * math.cosh(1) * math.exp(2)) / 4)
    assert cs.analyze([1, 50], [9, 2], prior="sceptical").borrowed_cases.tolist() == [10, 10]


def test_a_robust_prior_leads_with_its_effective_sample_size(cli):
    printed = cli(f"prior '{ROBUST}' --json").json
    assert (printed["effective_cases"], printed["count"]) == pytest.approx((59.3521840309, 1.828026), abs=1e-6)
    assert [part["effective_cases"] for part in printed["parts"]] == pytest.approx([86.700102, 1.700102])
    shown = str(cs.prior(ROBUST))
    assert "size is 59.4 cases" in cs.prior(ROBUST).summary()
    assert "1.828" not in shown
    assert "1.8 cases" not in shown


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("student_t(3, 0, 1)", "its tails"),
        ("mixture(50% * jeffreys, 50% * uniform)", "its tails"),
        ("meta(8 v 162, 30 v 101, spread=2, vague=0)", "its tails"),
        ("uniform_ve", "it is truncated"),
        ("mixture(50% * beta(2, 9, min_ve=0), 50% * uniform)", "it is truncated"),
    ],
)
def test_a_prior_with_no_effective_sample_size_says_why(spec, reason):
    result = cs.prior(spec)
    assert result.to_dict()["effective_cases"] is None
    assert f"no effective sample size, since {reason}" in result.summary()


def test_a_wide_normal_prior_is_not_left_to_look_strong():
    assert "Near its median it is worth about 0.04 cases" in cs.prior("normal(0, 10)").summary()
    assert "near its median" not in cs.prior("normal(0, 1)").summary()


def test_an_analysis_says_what_was_borrowed():
    agrees, half, conflicts = (cs.analyze(*split, prior=ROBUST) for split in [(3, 60), (16, 50), (47, 47)])
    assert "as much information as 80 more cases" in agrees.summary()
    assert conflicts.borrowed_cases == pytest.approx(1.700102, abs=1e-4)
    assert half.borrowed_cases < 0
    assert "adds no precision" in half.summary()
    assert "negative number of cases borrowed" in half.notes()[1]
    earlier = 0.8 * stats.betabinom.pmf(3, 63, 4.700102, 82)
    weight = earlier / (earlier + 0.2 * stats.betabinom.pmf(3, 63, 0.700102, 1))
    assert f"80% before the data, {weight:.2%} after" in str(agrees)
    assert "borrowed" not in str(cs.analyze(3, 60)).lower()
    assert "cannot be counted" in cs.analyze(3, 60, prior="uniform_ve").notes()[1]


def test_each_row_of_a_table_borrows_as_it_would_alone():
    people = ([20, 9000], [20, 9000])  # the first row is two risks
    together = cs.analyze([8, 3], [18, 60], participants=people, prior=ROBUST)
    alone = [cs.analyze(v, c, participants=(n, n), prior=ROBUST) for v, c, n in [(8, 18, 20), (3, 60, 9000)]]
    assert together.borrowed_cases == pytest.approx([each.borrowed_cases for each in alone])
    assert together.rows().columns[-1].heading == "Cases borrowed"


def test_the_widest_part_of_a_mixture_is_the_vague_one():
    assert str(borrowing_of(parse_prior("mixture(50% * pessimistic, 50% * normal(0, 9))")).vague) == "pessimistic"
    borrowing = borrowing_of(parse_prior("mixture(20% * uniform, 60% * beta(9, 87), 20% * beta(20, 60))"))
    assert (borrowing.vague.spec, borrowing.weight, borrowing.earlier.weights) == (
        "uniform",
        0.8,
        pytest.approx((0.75, 0.25)),
    )
    assert borrowing_of(parse_prior("sceptical")) is None
    assert borrowing_of(parse_prior(ROBUST)).at(0.7) == parse_prior("robust(8, 162, vague=30%)")


@pytest.mark.parametrize(
    ("earlier", "split", "options", "side"),
    [
        ("robust(8, 162", (5, 16), {}, "above"),
        ("meta(8 v 162, 11 v 185", (6, 14), {"participants": (25, 25)}, "above"),
        ("robust(100, 110", (20, 50), {"ratio": 1.05}, "below"),
    ],
)
def test_the_tipping_weight_is_where_the_conclusion_turns(earlier, split, options, side):
    result = cs.sensitivity(*split, prior=f"{earlier})", priors="uniform", **options)
    sweep = result.borrowing
    at_the_point = cs.analyze(*split, prior=f"{earlier}, vague={1 - sweep.tipping_weight})", **options)
    assert at_the_point.prob_above_null == pytest.approx(0.975, abs=1e-9)
    assert f"on the earlier evidence {side} the tipping point" in result.summary()
    for row in result.to_dict()["borrowing"]["weights"]:
        assert row["holds"] == ((row["weight"] > sweep.tipping_weight) == (side == "above"))
        if row["weight"] == 0.8:
            assert row["median"] == pytest.approx(result.panel[0].credible.median)
            assert row["posterior_weight"] == pytest.approx(result.panel[0].posterior.weights[0])


@pytest.mark.parametrize(("split", "words"), [((3, 60), "holds"), ((47, 47), "holds"), ((400, 400), "fails")])
def test_a_sweep_with_no_tipping_point(split, words):
    sweep = cs.sensitivity(*split, prior=ROBUST, null="-60%" if split == (47, 47) else "30%").borrowing
    assert math.isnan(sweep.tipping_weight)
    assert f"{words} at every weight" in sweep.summary()


def test_monitoring_shows_the_posterior_and_the_error_rates_together(tmp_path):
    def plan(prior):
        path = tmp_path / "plan.toml"
        rule = f'rule = "posterior"\nprior = "{prior}"\ninterim = 0.995\nfinal = 0.98'
        path.write_text(f'target_ve = "80%"\nalpha = 0.1\nlooks = [15, 30]\n[success]\n{rule}\n')
        return path

    run = cs.monitor(plan(ROBUST), {"vaccine_cases": [4, 7], "control_cases": [11, 23]})
    sweep = run.to_dict()["borrowing"]
    assert sweep["certainty"] == 0.98
    half, design = sweep["weights"][5], cs.design(plan("robust(8, 162, vague=50%)"))
    assert (half["alpha"], half["power"]) == pytest.approx((design.alpha, design.power))
    assert half["median"] == pytest.approx(cs.analyze(7, 23, prior="robust(8, 162, vague=50%)").credible.median)
    assert "Type I error" in [column.heading for column in run.tables()[-1].columns]
    assert cs.plot(run, "tipping").title.text == "Borrowing from the earlier evidence"
    assert "on the earlier evidence above the tipping point" in run.summary()


def test_an_endpoint_with_no_planned_cases_is_given_no_power():
    endpoints = [{"name": "Any"}, {"name": "Severe", "follows": "Any"}]
    plan = cs.Plan(target_ve=0.8, looks=[30], success={"rule": "posterior", "prior": ROBUST}, endpoints=endpoints)
    run = cs.monitor(plan, {"endpoint": ["Any", "Severe"], "vaccine_cases": [3, 0], "control_cases": [27, 9]})
    assert ["power" in run.runs[name].borrowing.rows().data for name in ("Any", "Severe")] == [True, False]


def test_the_conclusion_of_a_sweep_never_contradicts_the_decision(tmp_path):
    path = tmp_path / "plan.toml"
    rule = f'rule = "posterior"\nprior = "{ROBUST}"\nfinal = 0.98\nmin_estimate = "75%"'
    path.write_text(f'target_ve = "85%"\nalpha = 0.1\nlooks = [60]\n[success]\n{rule}\n')
    run = cs.monitor(path, {"vaccine_cases": [14], "control_cases": [46]})
    assert run.decision != "success"
    assert "holds at every weight" in run.borrowing.summary()
    assert "weight" not in run.summary()
    assert any("threshold alone" in note for note in run.notes())


def test_each_row_of_a_table_has_its_tipping_weight():
    result = sensitivity_of_rows(cs.analyze([5, 3], [16, 60], prior=ROBUST), ["small", "clear"], priors="uniform")
    alone = cs.sensitivity(5, 16, prior=ROBUST).borrowing.tipping_weight
    assert [row["tipping_weight"] for row in result.to_dict()["rows"]] == [pytest.approx(alone), None]
    assert [row[-1] for row in result.rows().cells()] == ["84.0%", "-"]
