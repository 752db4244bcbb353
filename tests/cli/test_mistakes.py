"""A mistyped command line gets one plain message, and the details are printed only on request."""

import pytest

import casesplit as cs


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("desgin plan.toml", "there is no command 'desgin'; did you mean casesplit design?"),
        ("sample-size", "did you mean casesplit design?"),
        ("safety event a.csv", "did you mean casesplit safety events?"),
        ("zzz", "the commands are init, design, monitor,"),
        ("--json design plan.toml", "'--json' comes before the command"),
        ("design", "design needs a PLAN file; see casesplit design --help"),
        ("design plan.toml --detail", "design has no option --detail; did you mean --details?"),
        ("design plan.toml --alpha=0.05", "design has no option --alpha; set alpha in the plan file"),
        ("analyze 8 162 -level 90%", "did you mean --level?"),
        ("analyze 8 162 --zzz", "analyze has no option --zzz; see casesplit analyze --help"),
        ("analyze 8 162 --time 2214", "--time needs 2 values after it"),
        ("analyze 8 162 --time a b", "--time takes a number, but is given 'a'"),
        ("immunogenicity size --assays two", "--assays takes a whole number, but is given 'two'"),
        ("analyze 8 162 --null 30% --null 0%", "--null is given twice"),
        ("run plan.toml 2020-11-07", "run does not know what to do with '2020-11-07'; put each value after its option"),
    ],
)
def test_a_mistyped_command_is_explained(cli, line, message):
    refusal = cli(line).refusal
    assert message in refusal
    assert refusal.count("\n") == 1


def test_help_is_a_command_too(cli):
    assert cli("help design").out == cli("design --help").out


def test_details_add_to_the_default_screen_and_the_json_is_the_same(cli):
    cs.init("plan.toml")
    design = cs.design("plan.toml")
    short, whole = cli("design plan.toml").out, cli("design plan.toml --details").out
    assert "add --details" in short
    assert "add --details" not in whole
    assert any(table.detail for table in design.tables())
    for table in design.tables():
        assert f"\n{table.title}\n" in whole
        assert table.title in repr(design.details())
        assert (f"\n{table.title}\n" in short) != table.detail
        assert (f"\n{table.title}\n" in str(design)) != table.detail
    assert cli("design plan.toml --json").json == cli("design plan.toml --json --details").json


def test_a_report_can_drop_a_table(cli, tmp_path):
    cli("analyze 8 162 --report whole.html")
    cli("analyze 8 162 --report less.html --report-drop 'Frequentist analysis'")
    assert "One-sided p-value against" in (tmp_path / "whole.html").read_text("utf-8")
    assert "One-sided p-value against" not in (tmp_path / "less.html").read_text("utf-8")
    assert "needs --report FILE" in cli("analyze 8 162 --report-drop 'Table 1'").refusal
