import shutil
import subprocess
import sys

import pytest

import casesplit as cs


def test_json_is_the_librarys_result(cli):
    printed = cli("analyze 8 162 --time 2214 2222 --null -10% --thresholds -20% 0.5 --json").json
    assert printed == cs.analyze(8, 162, time=(2214, 2222), null=-0.1, thresholds=[-0.2, 0.5]).to_dict()


def test_each_interval_says_what_it_is(cli):
    text = " ".join(cli("analyze 8 162 --time 2214 2222").out.split())
    assert "95% credible interval 90.3% to 97.6%" in text
    assert "95% confidence interval (exact) 90.0% to 97.9%" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-8 162", "-8"),
        ("8.5 162", "8.5"),
        ("eight 162", "'eight'"),
        ("8", "only one count"),
        ("", "needs two counts of cases, or a table"),
        ("8/18198 162/18325", "--participants 18198 18325"),
        ("8 18198 162 18325", "--participants 18198 18325"),
        ("8 162 --time nan 1", "nan"),
        ("8 162 --level 95", "95% or 0.95"),
        ("8 162 --nul 0", "--nul"),
        ("absent.csv", "no file"),
        ("8 162 --output a.csv --plot a.gif", ".png"),
        ("8 162 --plot nowhere/a.png", "does not exist"),
    ],
)
def test_bad_input_leaves_nothing_behind(cli, tmp_path, arguments, message):
    assert message in cli(f"analyze {arguments}").refusal
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("split", ["8v162", "8 v 162", "'8 162'"])
def test_a_split_is_read_as_people_write_it(cli, split):
    assert cli(f"analyze {split} --json").json == cs.analyze(8, 162).to_dict()


def test_two_counts_fit_a_screen_with_both_analyses(cli):
    printed = cli("analyze 8 162").out
    assert len(printed.splitlines()) <= 30
    text = " ".join(printed.split())
    for words in ("observed VE is 95.1%", "One-sided p-value against 30% 6.0e-28", "Two-sided", "prior: pessimistic"):
        assert words in text


def test_pooling_leads_and_says_once_what_it_assumed_and_left_out(cli, tmp_path):
    (tmp_path / "sites.csv").write_text("label,vaccine_cases,control_cases\nA,1,9\nB,4,30\nTotal,5,39\n")
    text = " ".join(cli("analyze sites.csv --pool --without Total").out.split())
    assert text.startswith("Vaccine efficacy All rows: the common (fixed-effect) VE is 87.2%")
    assert text.lower().count("equal arms assumed") == 1
    assert "Left out of the pooling: 'Total'." in text
    assert "Efficacy by row" not in text
    assert "Efficacy by row" in cli("analyze sites.csv --pool --without Total --details").out


@pytest.mark.parametrize("asking", ["--prior pfizer", "--null 0", "--thresholds 50%", "--min-lower 20%", "--details"])
def test_a_tables_tests_are_shown_when_an_option_asks_about_them(cli, asking):
    shutil.copy(cs.example("pfizer-subgroups.csv"), "a.csv")
    assert "P-values and Bayesian analysis" not in cli("analyze a.csv").out
    assert "P-values and Bayesian analysis" in cli(f"analyze a.csv {asking}").out


def test_an_input_is_never_overwritten(cli, tmp_path):
    shutil.copy(cs.example("pfizer-subgroups.csv"), "a.csv")
    assert "is an input" in cli("analyze a.csv --output ./a.csv").refusal
    assert (tmp_path / "a.csv").read_bytes() == cs.example("pfizer-subgroups.csv").read_bytes()


def test_two_counts_load_no_heavy_library():
    script = "import sys, casesplit.cli.app as app; app.run(['analyze', '8', '162']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "scipy.special" in loaded
    assert not {"scipy.stats", "scipy.optimize", "polars", "altair", "pydantic"} & set(loaded)
