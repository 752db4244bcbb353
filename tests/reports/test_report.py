import hashlib
import re
from pathlib import Path

import docx
import polars as pl
import pytest
from read_back import Page

import casesplit as cs

PLAN = cs.example("pfizer.toml")
TRIAL = "--arm arm --vaccine Vaccine --dose dose_date --onset onset_date --end end_date --lag 7"


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.DOTALL)


@pytest.mark.parametrize(
    "line",
    [
        "analyze 8 162 --sensitivity",
        f"analyze {cs.example('pfizer-subgroups.csv')} --pool Age",
        "prior pfizer",
        "decode --cases 94 --above 90%",
        "explain --cases 20",
        f"design {cs.example('pfizer-calendar.toml')}",
        f"monitor {PLAN} {cs.example('pfizer-looks.csv')}",
        f"hierarchy {PLAN} {cs.example('pfizer-looks.csv')}",
        f"enrol {cs.example('pfizer-calendar.toml')} --by 6",
        f"simulate {cs.example('pfizer-calendar.toml')} --trials 1000",
        f"grid {cs.example('pfizer-calendar.toml')} --ve 50% 60% --trials 100 --jobs 1",
        f"safety events {cs.example('synthetic-adverse-events.csv')}",
        "safety limit --participants 3000",
        "safety power --rate 1% --risk-ratio 2 --participants 900 900",
        "safety harm --tail 5% --max-cases 15",
    ],
    ids=lambda line: "-".join(word for word in line.split()[:2] if word.isalpha()),
)
def test_every_command_has_a_report_that_stands_alone(cli, line):
    figures = cli(f"{line} --report a.html --json").json
    page = Page("a.html")
    assert in_order(page.text, "Methods", "To reproduce", f"casesplit {cs.__version__}", f"casesplit {line}")
    assert in_order(page.text, "Seed", str(figures["seed"])) if figures.get("seed") else "Seed" not in page.text
    assert "table" in page.tags
    assert "script" not in page.tags
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert len(page.ids) == len(set(page.ids))


def test_a_design_report_in_word(cli):
    plan = cs.example("pfizer-calendar.toml")
    assert cli(f"design {plan} --report a.docx").status == 0
    file = docx.Document("a.docx")
    text = "\n".join(paragraph.text for paragraph in file.paragraphs)
    assert in_order(
        text, "Design report", "86.6% power", "The prior pfizer", "Sample size and dates", "Methods", "looks = [32, 62"
    )
    cells = [cell.text for table in file.tables for row in table.rows for cell in row.cells]
    assert "53 v 111" in cells
    assert hashlib.sha256(plan.read_bytes()).hexdigest() in cells
    assert len(file.inline_shapes) == 5


def test_labels_stay_text(tmp_path):
    labels = ["</script><img src=x>", "=1+1", "{{ 7 * 7 }}", "a\x00b\x0bc"]
    result = cs.analyze_table(pl.DataFrame({"label": labels, "vaccine_cases": 1, "control_cases": 9}))
    cs.report(result, tmp_path / "a.html")
    cs.report(result, tmp_path / "a.docx")
    page = Page(tmp_path / "a.html")
    assert "img" not in page.tags
    assert in_order(page.text, *labels[:3])
    assert [cell.text for cell in docx.Document(tmp_path / "a.docx").tables[0].columns[0].cells][-4:] == [
        *labels[:3],
        "a b c",
    ]


def test_a_table_too_long_to_chart_still_has_a_report(tmp_path):
    cs.report(cs.analyze(list(range(600)), 300), tmp_path / "a.html")
    text = Page(tmp_path / "a.html").text
    assert in_order(text, "599", "A chart is left out")
    assert "rows are shown" not in text


def test_the_open_report_is_the_same_however_the_cases_split(cli):
    people = cs.synthetic(4000, risk="3%")
    pages = []
    for table in (people, people.with_columns(pl.col("arm").shuffle(seed=1))):
        table.write_csv("trial.csv")
        assert cli(f"cohort trial.csv {TRIAL} --cut 2030-07-01 --blinded blinded.csv").status == 0
        assert cli(f"forecast {PLAN} blinded.csv --report open.html").status == 0
        pages.append(Page("open.html").text)
    assert pages[0] == pages[1]
    assert "Open report to the DSMB" in pages[0]


def test_the_final_report_has_every_part_and_no_participant(cli):
    cs.synthetic(6000).write_csv("trial.csv")
    judged = f"--plan {PLAN} --look-dates 2030-08-01 2030-12-31"
    figures = cli(f"cohort trial.csv {TRIAL} --by sex {judged} --report a.html --json").json
    assert figures["monitoring"]["decision"] == "success"
    text = Page("a.html").text
    for part in (
        "Final analysis report",
        "Excluded",
        "Prior and posterior",
        "Stage-wise",
        "Cumulative incidence",
        "cases/at risk",
    ):
        assert part in text
    assert "SYN-" not in Path("a.html").read_text("utf-8")


@pytest.fixture(scope="module")
def people():
    return cs.synthetic(6000, ve="50%")


def test_only_a_trial_that_has_ended_gets_a_final_report(people, tmp_path):
    cohort = cs.cohort(people, vaccine="Vaccine")
    looks = cohort.looks("2030-06-01")
    so_far = looks["vaccine_cases"][0] + looks["control_cases"][0]
    reports = {
        "Efficacy analysis report": cohort,
        "Closed report to the DSMB": cs.final_report(
            cs.monitor(cs.Plan(target_ve=0.6, looks=[so_far, 900]), looks), cohort
        ),
        "Final analysis report": cs.final_report(cs.monitor(cs.Plan(target_ve=0.6, looks=[so_far]), looks), cohort),
    }
    for title, result in reports.items():
        cs.report(result, tmp_path / "a.html")
        text = Page(tmp_path / "a.html").text
        assert in_order(text, "Closed (unblinded)", title, "closed session of the DSMB", "Disposition")
        assert ("Final" in text) == title.startswith("Final")


def test_a_final_report_has_the_plans_null_and_no_prior_that_the_plan_lacks(people, tmp_path):
    cohort = cs.cohort(people, vaccine="Vaccine")
    run = cs.monitor(cs.Plan(null_ve="10%", target_ve=0.6, looks=[30]), cohort.looks("2031-01-01"))
    cs.report(cs.final_report(run, cohort), tmp_path / "a.html")
    text = Page(tmp_path / "a.html").text
    assert set(re.findall(r"(?:against|null,|exceeds) (?:a VE of )?(\d+)%", text)) == {"10"}
    with pytest.raises(cs.InputError, match="null is 20%, but the plan's null_ve is 10%"):
        cs.final_report(run, cs.cohort(people, vaccine="Vaccine", null="20%"))


def test_a_report_says_what_was_read_and_assumed(cli):
    Path("a.csv").write_text("Study,Cases (vaccine),Cases (placebo)\nA,8,162\nB,5,90\n")
    figures = cli("analyze a.csv --report a.html --json").json
    text = Page("a.html").text
    assert all(note in text for note in figures["notes"] if not note.startswith("Columns "))
    assert in_order(text, "Conclusion", "Equal arms assumed", "Figure 1", "Equal arms assumed", "Columns read")
    assert in_order(text, "Columns read", "Vaccine cases", "Cases (vaccine)")


def test_a_monitoring_report_has_its_other_intervals_in_the_appendix(tmp_path):
    cs.report(cs.monitor(cs.read_plan(PLAN), cs.example("pfizer-looks.csv")), tmp_path / "a.html")
    body, appendix = Page(tmp_path / "a.html").text.split("Appendix: ")
    assert "Table 1" in body
    for interval in ("Stage-wise 95%", "Anytime-valid 95%", "Unadjusted 95%"):
        assert interval in appendix
        assert interval not in body


def test_disposition_stays_in_the_body_of_a_cohorts_report(people, tmp_path):
    cs.report(cs.cohort(people, vaccine="Vaccine"), tmp_path / "a.html")
    assert in_order(Page(tmp_path / "a.html").text, "Disposition", "Methods", "Appendix: ", "Log-rank test")


def test_a_report_drops_tables_and_figures_by_label_or_title(people, tmp_path):
    cohort, labels = cs.cohort(people, vaccine="Vaccine"), []
    for drop in ((), ["table 1", "Figure 1", "Disposition"]):
        cs.report(cohort, tmp_path / "a.html", drop=drop)
        labels.append(set(re.findall(r"(?:Table|Figure) \d+", Page(tmp_path / "a.html").text)))
    assert labels[1] == labels[0] - {"Table 1", "Table 2", "Figure 1"}
    assert len(labels[0]) == len(labels[1]) + 3


@pytest.mark.parametrize(("drop", "message"), [("Table 99", "the report has no 'Table 99'"), (2, "drop must name")])
def test_a_report_refuses_to_drop_what_it_lacks(drop, message, tmp_path):
    with pytest.raises(cs.InputError, match=message):
        cs.report(cs.analyze(8, 162), tmp_path / "a.html", drop=drop)
    assert not list(tmp_path.iterdir())
