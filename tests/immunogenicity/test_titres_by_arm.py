import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import casesplit as cs
from bench.censoring import Setting, false_successes

analyze = cs.immunogenicity.analyze
EXAMPLE = cs.example("synthetic-titres.csv")
ENDS = ("", "_lower", "_upper")


def three(row, key):
    return [row[key + end] for end in ENDS]


def rows(table, **options):
    return analyze(table, **{"vaccine": "V", **options}).to_dict()["rows"]


def two_arms(vaccine, control):
    return {"arm": ["V"] * len(vaccine) + ["C"] * len(control), "post": [*vaccine, *control]}


def normal_titres(gmt, people=200, sd=0.7):
    return gmt * 10 ** (sd * stats.norm.ppf((np.arange(people) + 0.5) / people))


def untidy_trial(seed, people=90):
    """Titres below and above the limits, with samples missing."""
    random = np.random.default_rng(seed)
    table = {"id": np.arange(people), "arm": random.choice(["V", "C"], people), "age": random.integers(18, 80, people)}
    table["site"] = random.integers(3, size=people)
    before = 10 ** random.normal(1, 0.5, people)
    for name, titres in (("pre", before), ("post", before * 10 ** random.normal(0.6, 0.6, people))):
        table[name] = np.where(random.random(people) < 0.1, np.nan, titres)
    return pl.DataFrame(table, nan_to_null=True)


def t_interval(logs):
    return np.exp([np.mean(logs), *stats.ttest_1samp(logs, 0).confidence_interval()])


def slow_censored(low, high, design):
    """The arm's coefficient, and its covariance with the log SD, by a general optimiser and a numerical Hessian."""

    def deviance(values):
        mean, sd = design @ values[:-1], math.exp(values[-1])
        between = stats.norm.cdf(high, mean, sd) - stats.norm.cdf(low, mean, sd)
        return -np.log(np.where(low == high, stats.norm.pdf(low, mean, sd), between)).sum()

    start = np.append(np.linalg.lstsq(design, np.where(np.isfinite(low), low, high))[0], 0.3)
    top = optimize.minimize(deviance, start, method="BFGS", options={"gtol": 1e-5}).x
    steps = 1e-3 * np.eye(top.size)
    hessian = [
        [deviance(top + a + b) - deviance(top + a - b) - deviance(top - a + b) + deviance(top - a - b) for a in steps]
        for b in steps
    ]
    return top[1], np.linalg.inv(np.array(hessian) / 4e-6)[np.ix_([1, -1], [1, -1])]


@pytest.mark.parametrize("seed", range(3))
def test_each_figure_is_that_of_a_plain_second_implementation(seed):
    table = untidy_trial(seed)
    row = rows(table, lloq=10, uloq=300, threshold=40)[1]
    logs = {}
    for arm, code in (("vaccine", "V"), ("control", "C")):
        people = [person for person in table.filter(arm=code).to_dicts() if person["post"]]
        paired = [person for person in people if person["pre"]]

        def value(titre):
            return 5 if titre < 10 else min(titre, 300)

        logs[arm] = [math.log(value(person["post"])) for person in people]
        assert row[f"{arm}_participants"] == len(people)
        assert three(row, f"{arm}_gmt") == pytest.approx(t_interval(logs[arm]))
        rises = [math.log(value(person["post"]) / value(person["pre"])) for person in paired]
        assert three(row, f"{arm}_gmfr") == pytest.approx(t_interval(rises))
        responders = sum(value(person["post"]) >= 4 * max(value(person["pre"]), 10) for person in paired)
        exact = stats.binomtest(responders, len(paired)).proportion_ci()
        assert row[f"{arm}_responders"] == responders
        assert three(row, f"{arm}_response") == pytest.approx([responders / len(paired), *exact])
        assert row[f"{arm}_at_threshold"] == sum(person["post"] >= 40 for person in people)
    limits = stats.ttest_ind(logs["vaccine"], logs["control"]).confidence_interval()
    assert three(row, "ratio") == pytest.approx(np.exp([np.mean(limits), *limits]))


def test_ancova_and_its_censored_model_are_those_of_plain_fits():
    table = untidy_trial(4, people=150)
    options = {"lloq": 10, "uloq": 300, "ancova": True, "covariates": "age", "factors": "site"}
    row, both = rows(table, **options)[1], table.drop_nulls()
    before, after = (np.log(np.where(both[key] < 10, 5, both[key].clip(0, 300))) for key in ("pre", "post"))
    terms = [both["arm"] == "V", before, both["age"] / 50, both["site"] == 1, both["site"] == 2]
    design = np.column_stack([np.ones(both.height), *terms])
    fit, (squares,), *_ = np.linalg.lstsq(design, after)
    freedom = both.height - 6
    reach = stats.t.ppf(0.975, freedom) * math.sqrt(squares / freedom * np.linalg.inv(design.T @ design)[1, 1])
    assert three(row, "ratio") == pytest.approx(np.exp(fit[1] + np.array([0, -reach, reach])))
    at_the_means = [1, 0, before.mean(), both["age"].mean() / 50, 1 / 3, 1 / 3]
    assert row["control_adjusted_gmt"] == pytest.approx(math.exp(fit @ at_the_means))

    low = np.where(both["post"] < 10, -np.inf, after)
    high = np.where(both["post"] > 300, np.inf, np.maximum(after, math.log(10)))
    value, covariance = slow_censored(low, high, design)
    expected = np.exp(value + 1.959964 * math.sqrt(covariance[0, 0]) * np.array([0, -1, 1]))
    assert three(rows(table, **options, censoring="model")[1], "ratio") == pytest.approx(expected, rel=1e-4)


def test_a_censored_baseline_does_not_pull_the_adjusted_ratio_towards_one():
    before, other = (values.ravel() for values in np.meshgrid(*[np.log(normal_titres(1, 50))] * 2))
    after = 10 * np.exp(0.8 * before + 0.6 * other)
    table = two_arms(after * 2 / 3, after) | {"pre": np.tile(6 * np.exp(before), 2)}
    assert rows(table, lloq=10, ancova=True, censoring="model")[1]["ratio"] > 0.68
    assert rows(table, lloq=10, ancova=True)[1]["model_ratio"] == pytest.approx(2 / 3, abs=0.005)


def test_a_dilution_stands_for_the_titres_up_to_the_next():
    titres = np.maximum(10 * 2 ** np.floor(np.log2(np.r_[normal_titres(14, 60), normal_titres(20, 60)] / 10)), 5)
    titres[-1] *= 2  # so that the highest is not tied
    low, high = np.where(titres < 10, -np.inf, np.log(titres)), np.log(2 * titres)
    value, covariance = slow_censored(low, high, np.c_[np.ones(120), np.arange(120) < 60])
    t = stats.t.ppf(0.975, (titres >= 10).sum() - 2)
    for lloq in (10, 8, None):
        # At each limit, the standardised distance from the estimate is t of its own standard errors.
        distances = value - np.log(three(rows(two_arms(titres[:60], titres[60:]), lloq=lloq)[0], "model_ratio"))
        errors = [math.sqrt(np.array([1, -d]) @ covariance @ np.array([1, -d])) for d in distances]
        assert distances / errors == pytest.approx([0, t, -t], abs=1e-3)


def test_kiddivax_is_as_in_r(shared_data):
    reference = json.loads((shared_data.parent / "reference" / "immunogenicity_kiddivax.json").read_text())
    table = pl.read_csv(shared_data / "kiddivax_hai.csv").with_columns(older=pl.col("age") >= 9)

    def row(**options):
        return rows(table, arm="intervention", vaccine="TIV", lloq=10, **options)[1]

    plain = row()
    for arm, name in (("vaccine", "TIV"), ("control", "placebo")):
        assert three(plain, f"{arm}_gmfr") == pytest.approx(reference[name]["gmfr_half_lloq"])
        assert plain[f"{arm}_responders"] == reference[name]["seroconverted"]
        from_lloq = reference[name]["gmfr_baseline_at_lloq_unless_both_below"]
        assert three(row(fold_rise_from="lloq"), f"{arm}_gmfr") == pytest.approx(from_lloq)
    assert three(plain, "response_difference") == pytest.approx(reference["seroconversion_difference_mn"])
    for key, factors in (("ancova_baseline", None), ("ancova_baseline_and_age_9_plus_equal_weights", "older")):
        adjusted, tiv = row(ancova=True, factors=factors), reference[key]["adjusted_gmt"][1]
        assert three(adjusted, "ratio") == pytest.approx(reference[key]["ratio"])
        assert three(adjusted, "vaccine_adjusted_gmt") == pytest.approx([tiv["gmt"], tiv["lower"], tiv["upper"]])


@pytest.mark.parametrize("setting", [Setting(0.5), Setting(0.5, dilutions=True, stated=False), Setting(0.1)])
def test_the_default_holds_its_error(setting):
    usual, default = false_successes(setting, 400)
    assert default < 0.025 + 2.5 * math.sqrt(0.025 * 0.975 / 400)
    assert usual > 0.2 or setting.below < 0.5


# The true ratio is 0.62, and three quarters of the titres are below 10.
INFERIOR = normal_titres(2.1), normal_titres(3.4)


@pytest.mark.parametrize(
    ("written", "lloq"), [("<10", None), ("BLQ", 10), ("5", 10), ("5", None), ("10", 10), ("10", None), ("5", 2)]
)
def test_censoring_is_caught_however_it_is_written(written, lloq):
    table = two_arms(*([written if titre < 10 else f"{titre:.2f}" for titre in arm] for arm in INFERIOR))
    result = analyze(table, vaccine="V", margin=0.67, lloq=lloq)
    assert result.decision == "failure"
    assert result.statistics["model_ratio"][0] == pytest.approx(0.62, abs=0.02)
    assert "censored-normal model's ratio does not meet" in result.summary()
    assert analyze(table, vaccine="V", margin=0.67, lloq=lloq, censoring="half").decision == "success"


@pytest.mark.parametrize("uloq", [10, None])
def test_so_is_a_cap_at_the_upper_limit(uloq):
    table = two_arms(*(np.minimum(normal_titres(gmt), 10) for gmt in (21, 34)))
    assert analyze(table, vaccine="V", margin=0.67, uloq=uloq).decision == "failure"
    assert analyze(table, vaccine="V", margin=0.67, uloq=uloq, censoring="half").decision == "success"


def test_an_arm_that_is_wholly_censored_has_one_limit_and_two_have_none():
    none, most = ["<10"] * 50, [f"{titre:.1f}" for titre in normal_titres(200, 50, 0.4)]
    for table in (two_arms(most, none), two_arms([">900"] * 50, most), two_arms(most, ["5"] * 50)):
        result = analyze(table, vaccine="V", margin=1)
        assert (result.decision, result.statistics["model_ratio_upper"][0]) == ("success", math.inf)
    assert analyze(two_arms(none, most), vaccine="V", margin=0.67).statistics["model_ratio_lower"][0] == 0
    for same in (none, [5] * 50, [">640"] * 50, [5] * 49 + [10], [5] * 45 + [10] * 5):
        assert analyze(two_arms(same, same), vaccine="V", margin=0.67).decision == "failure"


@pytest.mark.parametrize(
    ("vaccine", "control", "lower"),
    [(["640"], "<10", 64), ([">2560"], "<10", 256), (["640", "1280"], "<10", 64), (["640"], "5", 12.8)],
)
def test_arms_that_are_wholly_apart_need_no_model(vaccine, control, lower):
    result = analyze(two_arms(vaccine * 20, [control] * 25), vaccine="V", margin=2)
    assert (result.decision, result.statistics["model_ratio_lower"][0]) == ("success", pytest.approx(lower))


def test_too_few_who_are_apart_show_nothing():
    # Three against three lie so by chance once in 20 times, and four against four once in 70.
    decisions = [analyze(two_arms([">640"] * n, ["<10"] * n), vaccine="V", margin=1).decision for n in (3, 4)]
    assert decisions == ["failure", "success"]


@pytest.mark.parametrize(
    "titres",
    [
        [640, 1280] * 25,
        [320, 640, 640, 640, 1280] * 10,
        ["<10"] * 2 + [f"{t:.1f}" for t in normal_titres(500, 98, 0.4)],
    ],
)
def test_with_little_or_no_censoring_the_usual_ratio_decides(titres):
    (row,) = rows(two_arms(titres, titres), margin=0.67)
    assert (row["decision"], row["modelled"]) == ("success", False)


def test_the_plain_model_censors_only_at_a_stated_lloq():
    table = two_arms([320, 320, 640, 1280] * 9, [320, 640, 1280, 1280] * 9)
    assert rows(table, lloq=10, censoring="model")[0]["ratio"] == pytest.approx(2**-0.5)


def test_each_criterion_can_decide():
    def decision(**options):
        return analyze(EXAMPLE, vaccine="New", **options).decision

    assert decision() is None
    assert decision(margin=0.67, min_ratio=0.8, response_margin="-10%") == "success"
    assert decision(margin=1) == decision(margin=0.67, min_ratio=1.2) == "failure"
    assert decision(margin=0.67, response_margin="-5%") == decision(response_margin="0%") == "failure"
    assert (decision(margin=0.88), decision(margin=0.88, assays="h1n1")) == ("failure", "success")


@pytest.mark.parametrize("lost", [{"arm": "New", "assay": "B"}, {"assay": "B", "visit": "Day 29"}])
def test_a_missing_assay_or_arm_is_never_a_success(lost):
    table = pl.read_csv(EXAMPLE)
    for without in (table.remove(**lost), table.with_columns(titre=pl.when(**lost).then(None).otherwise("titre"))):
        for margin in ({"margin": 0.67}, {"response_margin": "-10%"}):
            result = analyze(without, vaccine="New", **margin)
            assert result.decision == "failure"
            assert "An arm has no titre for B at Day 29" in result.summary()
    with pytest.raises(cs.InputError, match="no such assay"):
        analyze(table.remove(assay="B"), vaccine="New", margin=0.67, assays=["H1N1", "B"])
    with pytest.raises(cs.InputError, match="a margin needs a control"):
        analyze(table.filter(arm="New"), vaccine="New", margin=0.67)


def test_lots_must_agree_in_both_directions():
    def lots(*gmts, **options):
        titres = np.concatenate([normal_titres(gmt, 200, 0.4) for gmt in gmts])
        return analyze({"lot": np.repeat(list("ABC"), 200), "post": titres}, lots=list("ABC"), **options)

    assert lots(100, 105, 110).statistics["ratio"] == pytest.approx([100 / 105, 100 / 110, 105 / 110])
    assert lots(100, 105, 110).decision == "success"
    assert list(lots(130, 115, 100).statistics["decision"]) == ["success", "failure", "success"]
    assert (lots(100, 115, 130).decision, lots(100, 115, 130, margin=2).decision) == ("failure", "success")


def test_a_column_of_lots_may_stand_beside_the_arms():
    table = pl.read_csv(EXAMPLE).with_columns(lot=pl.when(arm="New").then(pl.col("id").str.slice(1).cast(int) % 3))
    result = analyze(table, lots=[0, 1, 2])
    assert result.to_dict()["rows"] == analyze(table.drop_nulls().drop("arm"), lots=[0, 1, 2]).to_dict()["rows"]
    assert "Left out as given none of these lots: 150 participants." in result.notes()


def test_a_subgroup_is_analysed_as_if_it_stood_alone():
    result = analyze(EXAMPLE, vaccine="New", by="age", margin=0.67).to_dict()
    older = [row for row in result["subgroups"] if row["subgroup"] == "65+"]
    for row, alone in zip(older, rows(pl.read_csv(EXAMPLE).filter(age="65+"), vaccine="New"), strict=True):
        del alone["decision"]
        assert row == pytest.approx({"by": "age", "subgroup": "65+", **alone})


def test_the_definition_of_a_response_is_a_setting_that_tables_state():
    table = {"arm": ["V"] * 4, "pre": ["<4", "<4", "0.1", "10"], "post": ["8", "16", "<4", "30"]}
    for options, responders, words in (
        ({}, 1, "at least 4 times the LLOQ"),
        ({"response_titre": 8}, 2, "a titre of at least 8"),
        ({"fold": 3}, 2, "3-fold"),
        ({"response": "threshold", "threshold": 2}, 3, "threshold (2)"),
    ):
        result = analyze(table, by="arm", **options)
        assert result.statistics["vaccine_responders"][1] == responders
        assert all(words in " ".join(table.footnotes) for table in result.tables())


def test_a_margin_typed_the_wrong_way_round_is_pointed_out():
    result = analyze(EXAMPLE, vaccine="New", margin=1.5, response_margin="10%")
    assert "The GMT ratio does not meet" in result.summary()
    assert "The difference in seroresponse does not meet" in result.summary()
    assert "margin='1/1.5'" in " ".join(result.notes())
    assert "response_margin='-10%'" in " ".join(result.notes())
    assert analyze(EXAMPLE, vaccine="New", margin="1/1.5", response_margin="-10%").decision == "success"


def test_those_outside_the_analysis_set_are_counted():
    table = pl.read_csv(EXAMPLE, infer_schema=False)
    table = table.with_columns(PPROTFL=pl.when(pl.col("id") <= "S007").then(pl.lit("N")).otherwise(pl.lit("Y")))
    assert "Left out: 7 participants outside the analysis set." in str(analyze(table, vaccine="New", margin=0.67))


def test_the_charts_draw_the_figures():
    result = analyze(EXAMPLE, vaccine="New", margin=0.67)
    specs = {name: json.dumps(result.plot(name).to_dict(validate=False)) for name in result.charts()}
    assert "1.14 (0.873, 1.49)" in specs["gmt_ratios"]
    assert '{"x": 0.67}' in specs["gmt_ratios"]
    assert str(result.statistics["vaccine_gmt"][1]) in specs["gmt"]
    assert f'"arm": "New", "titre": 10.0, "share": {49 / 150}' in specs["reverse_cumulative"]
