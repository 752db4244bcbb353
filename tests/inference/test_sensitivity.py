import math

import pytest
from scipy import stats

import casesplit as cs
from casesplit.inference.posterior.update import conflict_p_value
from casesplit.inference.sensitivity import sensitivity_of_rows
from casesplit.priors.spec import parse_prior


@pytest.mark.parametrize(("counts", "ratio", "null"), [((8, 162), 1, 0.3), ((0, 9), 2, 0), ((50, 80), 1, -0.1)])
def test_a_tipping_point_is_where_the_conclusion_turns(counts, ratio, null):
    result = cs.sensitivity(*counts, ratio=ratio, null=null, certainty="98.6%")
    assert result.tipping_points
    for point in result.tipping_points:
        assert result.at(point).prob_above_null == pytest.approx(0.986, abs=1e-9)
        weaker = cs.analyze(*counts, ratio=ratio, null=null, prior=f"beta(ve={point.ve}, count={point.count * 0.99})")
        assert weaker.prob_above_null > 0.986


def test_results_with_nothing_to_overturn():
    assert cs.sensitivity(47, 47).tipping_points == []
    assert cs.sensitivity(5, 10, prior="beta(ve=90%, count=200)").tipping_points[0].count == 0


@pytest.mark.parametrize(("vaccine", "control"), [(8, 162), (0, 3), (40, 41), (0, 0), (20_000, 80_000)])
def test_the_conflict_p_value_is_a_beta_binomial_tail(vaccine, control):
    chances = stats.betabinom.pmf(range(vaccine + control + 1), vaccine + control, 5, 7)
    expected = min(1, 2 * chances[: vaccine + 1].sum(), 2 * chances[vaccine:].sum())
    assert conflict_p_value(parse_prior("beta(5, 7)"), vaccine, control, 2) == pytest.approx(expected, rel=1e-8)


def test_a_conflict_is_flagged_even_unasked():
    assert "conflict" in str(cs.analyze(90, 10, prior="uniform_ve"))
    assert "conflict" not in str(cs.analyze(10, 90, prior="uniform_ve"))
    assert "conflict with the analysis prior" in cs.sensitivity(47, 47, prior="robust(8, 162, vague=0)").summary()
    assert math.isnan(cs.sensitivity(8, 162, prior="haldane").conflict_p_values[0])


def test_the_option_on_analyze(cli):
    printed = cli("analyze 8 162 --priors uniform_ve 'beta(2, 2)' --json").json
    assert printed.pop("sensitivity") == cs.sensitivity(8, 162, priors=["uniform_ve", "beta(2, 2)"]).to_dict()
    plain = cs.analyze(8, 162).to_dict()
    assert printed == plain | {"notes": [*plain["notes"], cs.sensitivity(8, 162).notes()[1]]}
    rows = cli(f"analyze {cs.example('pfizer-subgroups.csv')} --sensitivity --json").json["sensitivity"]["rows"]
    alone = cs.sensitivity(0, 5, time=(102, 106)).to_dict()
    del alone["notes"]
    assert rows[4] == {"label": "75 and over", **alone}


@pytest.mark.parametrize("splits", ["3v91 8v86", "3 91 8 86", "3 v 91, 8 v 86", "'3 vs 91' 8:86"])
def test_compare_reads_splits_as_people_write_them(cli, splits):
    rows = cli(f"compare {splits} --ratio 1 2 --json").json["rows"]
    alone = cs.analyze(8, 86, ratio=2).to_dict()
    del alone["notes"]
    assert rows[1] == {"label": "8 v 86", "group": "", **alone}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("3 91 8", "pairs"),
        ("3v91", "2 to 20"),
        ("3.5v91 8v86", "pairs"),
        ("3v91 8v86 --labels one", "one label for each"),
        ("3v91 8v86 --ratio 1 2 3", "3 ratios"),
        ("absent.csv", "no file"),
    ],
)
def test_compare_refusals(cli, arguments, message):
    assert message in cli(f"compare {arguments}").refusal


@pytest.mark.parametrize(
    ("split", "options", "words"),
    [
        ((8, 162), {}, "holds under all 7 priors."),
        ((47, 47), {}, "none of the 7 priors. It fails under the analysis prior, so there is no tipping point."),
        (
            (5, 10),
            {"prior": "beta(ve=90%, count=200)"},
            "1 of the 8 priors. Even the weakest sceptical prior centred on a VE of 0%",
        ),
        ((0, 10**9), {"priors": "jeffreys"}, "all 2 priors."),
    ],
)
def test_the_summary_counts_the_priors_under_which_it_holds(split, options, words):
    assert words in cs.sensitivity(*split, **options).summary()


def test_a_tipping_point_as_people_read_it():
    result = cs.sensitivity(8, 162, ratio=2, priors=["haldane", "beta(50, 50)"])
    sceptic, at_null = result.tipping_points
    assert (sceptic.ve, at_null.ve) == (0, 0.3)
    assert f"centred on a VE of 0% must be worth {sceptic.count:.0f} cases." in result.summary()
    priors, points = result.tables()
    assert points.cells()[0][2] == f"{sceptic.count * 2 / 3:.0f} v {sceptic.count / 3:.0f}"
    assert [row[-1] for row in priors.cells()] == ["no", "-", "yes"]
    assert "central 95%" in result.notes()[1]
    assert len(cs.sensitivity(47, 47, priors="jeffreys").tables()) == 1


def test_a_table_gives_each_rows_range_over_the_priors():
    splits, priors = [(8, 162), (5, 10), (47, 47)], ["pessimistic", "beta(ve=90%, count=200)"]
    result = sensitivity_of_rows(cs.analyze(*zip(*splits, strict=True), null=-0.1), ["a", "b", "c"], priors=priors)
    for row, split in zip(result.rows().records(), splits, strict=True):
        lowers = [cs.analyze(*split, prior=prior).credible.lower for prior in priors]
        assert (row["vaccine_cases"], row["control_cases"]) == split
        assert (row["least_lower"], row["greatest_lower"]) == (min(lowers), max(lowers))
        assert row["priors_holding"] == sum(lower > -0.1 for lower in lowers)
        assert not row["conflict"]
        if lowers[0] > -0.1:
            tipped = cs.analyze(*split, prior=f"beta(ve=-10%, count={row['tipping_count']})")
            assert tipped.credible.lower == pytest.approx(-0.1)
        else:
            assert math.isnan(row["tipping_count"])
    assert result.summary().startswith("In 2 of 3 rows")
    assert result.rows().columns[4].heading == "Tipping point: cases at VE -10%"


def test_sensitivity_refuses_what_it_cannot_show():
    with pytest.raises(cs.InputError, match="give one split"):
        cs.sensitivity([1, 2], [3, 4])
    with pytest.raises(cs.InputError, match="31 priors"):
        cs.sensitivity(1, 2, priors=["jeffreys"] * 31)
    with pytest.raises(cs.InputError, match="201 rows"):
        sensitivity_of_rows(cs.analyze([1] * 201, 2), ["a"] * 201)
