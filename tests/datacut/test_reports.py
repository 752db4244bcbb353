import json
import re
import tomllib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from read_back import Page, pages_of, squeezed
from scipy.stats import norm

import casesplit as cs
from casesplit.core.content import Advice
from casesplit.core.table import Table
from casesplit.datacut.analysis import RecordedCut
from casesplit.datacut.reports import reports
from casesplit.datacut.reports.shared_sections import Shared
from casesplit.datacut.synthetic import synthetic_trial
from casesplit.reports.arrangement import APPENDIX
from casesplit.reports.document import Figure, Heading, Paragraph, label_of
from casesplit.reports.formats import layout
from casesplit.reports.formats.write import as_file

PEOPLE, EVENTS = synthetic_trial(6000)
PLAN = """
null_ve = "20%"
target_ve = "70%"
looks = [20, 40, 60]
start_date = 2030-01-01
enrolment = { participants = 6000, months = 3 }
study = { title = "A trial of 5 µg {#}", protocol = "P-1", vaccine_label = "mRNA-1", control_label = "Saline" }
safety = { adae = "events.csv", adsl = "people.csv", arm = "arm", population = "dosed" }
report = { site = "site", reason = "reason", baseline = { age = "Age, years", sex = "Gender" } }
endpoints = [
    { name = "Any", label = "disease", data = { onset = "onset_date", by = "sex" }, harm = { tail = 0.01 } },
    { name = "Severe", null_ve = "0%", follows = "Any", data = { onset = "severe_date" } },
]

[data]
table = "people.csv"
arm = "arm"
vaccine = "Vaccine"
control = "Placebo"
dose = "dose_date"
end = "end_date"
lag = 14
"""
KEYS = tomllib.loads(PLAN)


def cut_of(folder, people=PEOPLE, keys=None, cut="2030-04-20", **options):
    """What a run hands to the reports."""
    folder.mkdir(exist_ok=True)
    people.write_csv(folder / "people.csv")
    EVENTS.write_csv(folder / "events.csv")
    handed = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RecordedCut, "reports", lambda cut, _: handed.append(cut.closed) or {})
        plan = cs.Plan(folder, **KEYS | (keys or {}))
        cs.run(plan, cut=cut, folder=folder / "looks", **(options or {"endpoints": list(plan.endpoints)}))
    return handed[0]


def all_reports(cut):
    shared = Shared(cut.open)
    return reports.open_report(shared), reports.closed_report(cut, shared), reports.final_report(cut, shared)


def labelled(document):
    return {label_of(block): block for block in document.blocks if isinstance(block, Table | Figure) and block.number}


def words_of(document):
    found = []
    document.reworded(lambda text: found.append(text) or text)
    return " ".join(found)


@pytest.fixture(scope="module")
def final(tmp_path_factory):
    return cut_of(tmp_path_factory.mktemp("final"), cut="2030-12-01", final=True)


@pytest.fixture(scope="module")
def documents(final):
    return all_reports(final)


def test_the_closed_report_has_the_open_tables_by_arm_under_the_same_numbers(documents):
    pooled, by_arm = map(labelled, documents[:2])
    assert {label: block.title for label, block in pooled.items()} == {label: by_arm[label].title for label in pooled}
    for label in ("Table 3.2", "Table 4.1", "Table 4.2", "Table 4.3"):
        assert [row[-1] for row in pooled[label].cells()] == [row[-1] for row in by_arm[label].cells()]
        assert [column.heading[:6] for column in by_arm[label].columns[1:]] == ["mRNA-1", "Saline", "Total "]


def test_the_efficacy_table_agrees_with_a_count_of_the_file(documents):
    table = labelled(documents[2])["Table 14.2.1"]
    assert table.title == "Vaccine efficacy against disease, from 14 days after the dose"
    start, cut = pl.col("dose_date") + pl.duration(days=14), pl.date(2030, 12, 1)
    days = (pl.min_horizontal("onset_date", "end_date", cut) - start).dt.total_days() + 1
    expected, rates = ["Overall"], []
    for arm, span in zip(("Vaccine", "Placebo"), table.spans()[1:3], strict=True):
        own = PEOPLE.filter(arm=arm)
        assert span.heading.endswith(f"(N = {own.height:,})")
        at_risk = own.with_columns(days=days).filter(pl.col("days") > 0)
        cases, years = at_risk.filter(pl.col("onset_date") <= cut).height, at_risk["days"].sum() / 365.25
        rates.append(1000 * cases / years)
        expected += [f"{at_risk.height:,}", str(cases), f"{years:,.1f}", f"{rates[-1]:.2f}"]
    assert table.cells()[0][:-1] == expected
    assert table.cells()[0][-1].startswith(f"{100 * (1 - rates[0] / rates[1]):.1f} (")
    assert table.lines()[1].cells[0].startswith("Gender")


def test_the_final_report_is_numbered_in_section_14_with_no_number_twice(documents):
    numbers = [label_of(block) for block in documents[2].blocks if isinstance(block, Table | Figure) and block.number]
    assert len(set(numbers)) == len(numbers)
    assert {label.split()[1][:4] for label in numbers if " A." not in label} == {"14.1", "14.2", "14.3"}
    appendix = [label for label in numbers if " A." in label]
    assert appendix == [f"Table A.{place}" for place in range(1, len(appendix) + 1)] == numbers[-len(appendix) :]
    assert "Stage-wise" in words_of(documents[2])


def test_a_frequentist_plan_shows_no_posterior_unless_asked(documents, tmp_path):
    assert not any(re.search("credible|osterior (?:for|median|P)", words_of(document)) for document in documents)
    closed = all_reports(cut_of(tmp_path, keys={"report": {"prior": True}}))[1]
    assert "credible" in words_of(closed)
    conclusion = closed.blocks[1].text + closed.blocks[2].text
    assert "credible" not in conclusion
    assert len(re.findall(r"interval -?[\d.]+%", conclusion)) == 1


@pytest.mark.parametrize("suffix", [".pdf", ".docx", ".rtf"])
def test_the_final_report_reads_back_whole(documents, suffix, tmp_path):
    report, path = documents[2], tmp_path / f"a{suffix}"
    path.write_bytes(as_file(report, suffix))
    pages = list(map(squeezed, pages_of(path)))
    for number, page in enumerate(pages, start=1):
        assert page.startswith(f"P-1: {report.study} Closed (unblinded) {report.title} Data cut: 2030-12-01")
        assert page.endswith(f"Source: people.csv, events.csv Page {number} of {len(pages)}")
    text = " ".join(pages)
    assert "SYN-" not in text
    # Poppler may close up the spaces in a cell as short as "1 v 9".
    printed, joined = set(text.split()), text.replace(" ", "")
    for grid in (item for run in layout.runs(report) for _, item in run.items if isinstance(item, layout.SetTable)):
        for row in [*grid.head, *grid.body]:
            assert {word for cell in row.cells for word in cell.text.split() if len(word) > 1} <= printed
            if all(cell.lines == 1 for cell in row.cells):
                assert "".join(cell.text for cell in row.cells).replace(" ", "") in joined


def test_every_table_of_the_final_report_has_its_own_file(final, documents, tmp_path):
    files = reports.final_files(final, Shared(final.open), ["html"])
    numbers = [block.number.lower() for block in labelled(documents[2]).values() if isinstance(block, Table)]
    assert b"SYN-" in files.pop("closed/final-listings.html")
    assert set(files) == {"closed/final-report.html"} | {f"closed/tables/table-{number}.rtf" for number in numbers}
    assert not any(b"SYN-" in content for content in files.values())
    (tmp_path / "a.rtf").write_bytes(files["closed/tables/table-14.2.1.rtf"])
    (page,) = map(squeezed, pages_of(tmp_path / "a.rtf"))
    assert "Closed (unblinded)" in page
    assert " ".join(labelled(documents[2])["Table 14.2.1"].cells()[0]) in page


def test_the_open_report_is_the_same_whoever_is_in_which_arm(tmp_path):
    harmful = pl.when(pl.col("onset_date").is_not_null()).then(pl.lit("Vaccine")).otherwise("arm")
    cuts = [cut_of(tmp_path / "a"), cut_of(tmp_path / "b", PEOPLE.with_columns(arm=harmful))]
    assert cuts[0].monitoring.decisions != cuts[1].monitoring.decisions
    first, second = (reports.open_report(Shared(cut.open)) for cut in cuts)
    assert as_file(first, ".pdf") == as_file(second, ".pdf")
    (tmp_path / "a.html").write_bytes(as_file(first, ".html"))
    assert not re.search("mRNA-1|Saline|Placebo|Closed", Page(tmp_path / "a.html").text)
    assert "The harm boundary is crossed" in reports.closed_report(cuts[1], Shared(cuts[1].open)).blocks[1].text


def test_coded_arms_are_named_only_in_the_key(tmp_path):
    cut = cut_of(tmp_path, keys={"report": {"coded_arms": True}})
    files = reports.closed_files(cut, Shared(cut.open), ["html"])
    assert not re.search(b"mRNA-1|Saline|Placebo", files["closed/closed-report.html"])
    assert not re.search(b"mRNA-1|Saline|Placebo|Vaccine", files["closed/closed-listings.html"])
    key = dict(line.split(": ")[::-1] for line in files["closed/arm-codes.txt"].decode().splitlines())
    sizes = PEOPLE["arm"].value_counts().sort("arm")["count"]
    for label, size in zip(("Saline", "mRNA-1"), sizes, strict=True):
        assert f"{key[label]} (N = {size:,})".encode() in files["closed/closed-report.html"]


def test_a_cut_for_safety_has_no_efficacy_table(tmp_path):
    closed = labelled(all_reports(cut_of(tmp_path, safety_only=True))[1])
    assert not [block.title for block in closed.values() if "efficacy" in block.title.lower()]
    assert "Harm boundary" in [column.heading for column in closed["Table 6.1.1"].columns]


def test_the_plan_may_renumber_and_retitle(tmp_path):
    own = {"numbers": {"Table 14.2.1": "../A 1", "Table 14.2.2": "../a 1"}, "titles": {"Table 4.1": "Fates"}}
    opened, _, final = all_reports(cut_of(tmp_path, keys={"report": own}))
    assert labelled(opened)["Table 4.1"].title == "Fates"
    names = [name for name, _ in reports.single_tables(final)]
    assert len(set(names)) == len(names)
    assert all(Path(name).name == name for name in names)
    assert "Table ../A 1" in labelled(final)


def body_and_appendix(document):
    start = document.blocks.index(Heading(APPENDIX))
    return replace(document, blocks=document.blocks[:start]), replace(document, blocks=document.blocks[start:])


def tables_of(document):
    return [block for block in labelled(document).values() if isinstance(block, Table)]


@pytest.mark.parametrize("report", [1, 2], ids=["closed", "final"])
def test_other_intervals_are_only_in_the_appendix(documents, report):
    body, appendix = body_and_appendix(documents[report])
    cells = [
        " ".join(cell for table in tables_of(part) for row in table.cells() for cell in row)
        for part in (body, appendix)
    ]
    for interval in ("Stage-wise", "Anytime-valid", "Unadjusted"):
        assert interval not in cells[0]
        assert interval in cells[1]
    titles = " | ".join(table.title for table in tables_of(body))
    for needed in ("Disposition", "Prespecified analysis", "Vaccine efficacy against", "system organ class"):
        assert needed in titles
    assert not any("adverse" in table.title for table in tables_of(appendix))


def test_the_efficacy_table_gives_the_prespecified_interval_too(final, documents):
    estimate = final.monitoring.endpoints["Any"].estimate
    overall = labelled(documents[2])["Table 14.2.1"].cells()[0][-1]  # the trial's one analysis needs no adjustment
    assert overall.endswith(f"({100 * estimate['lower']:.1f}, {100 * estimate['upper']:.1f})")
    assert next(label for label in labelled(documents[2]) if label.startswith("Table 14.2")) == "Table 14.2"


def test_dropping_a_table_changes_no_other_number(documents, tmp_path):
    drop = ["Table 14.1.2", "figure  14.1.1", "Enrolment by site", "Table 99"]
    cut = cut_of(tmp_path, keys={"report": KEYS["report"] | {"drop": drop}}, cut="2030-12-01", final=True)
    gone = [{"Table 3.2"}, {"Table 3.2"}, {"Table 14.1.2", "Figure 14.1.1", "Table 14.1.7"}]
    for before, after, labels in zip(documents, all_reports(cut), gone, strict=True):
        kept = {label: block.title for label, block in labelled(before).items() if label not in labels}
        assert {label: block.title for label, block in labelled(after).items()} == kept
    files = reports.final_files(cut, Shared(cut.open), ["html"])
    assert "closed/tables/table-14.1.1.rtf" in files
    assert "closed/tables/table-14.1.2.rtf" not in files


def test_dropping_everything_leaves_no_empty_heading(documents, tmp_path):
    drop = [label for document in documents for label in labelled(document)]
    cut = cut_of(tmp_path, keys={"report": KEYS["report"] | {"drop": drop}}, cut="2030-12-01", final=True)
    for document in all_reports(cut):
        assert not labelled(document)
        assert "Participants" not in " ".join(block.text for block in document.blocks if isinstance(block, Heading))
        for block, following in pairwise([*document.blocks, Heading("The end")]):
            if isinstance(block, Heading) and isinstance(following, Heading):
                assert following.level > block.level


def test_drop_needs_no_amendment_and_says_nothing_of_what_it_matched(cli):
    PEOPLE.write_csv("people.csv")
    EVENTS.write_csv("events.csv")
    Path("plan.toml").write_text(PLAN, "utf-8")
    line = "run plan.toml --cut 2030-04-20 --folder cuts --safety-only --formats html"
    assert cli(line).status == 0
    said = []
    for name in ("Table 6.1.1", "Table 6.1.9"):
        Path("plan.toml").write_text(PLAN.replace("report = { ", f'report = {{ drop = "{name}", '), "utf-8")
        said.append(cli(line))
    assert said[0] == said[1]
    assert said[0].status == 0
    first, second = (Page(f"cuts/closed/closed-report-2030-04-20{end}.html").text for end in ("", "-revision-2"))
    assert "Table 6.1.1" in first
    assert "Table 6.1.1" not in second
    assert cs.verify("cuts").agrees


@pytest.mark.parametrize("options", ["--safety-only", "--final"])
def test_the_terminal_names_each_report_on_one_screen(cli, options):
    PEOPLE.write_csv("people.csv")
    EVENTS.write_csv("events.csv")
    Path("plan.toml").write_text(PLAN, "utf-8")
    printed = cli(f"run plan.toml --cut 2030-04-20 --folder cuts {options} --formats html").out
    assert len(printed.splitlines()) <= 30
    assert set(map(Path, re.findall(r"cuts\S+\.html", printed))) == set(Path("cuts").glob("*/*.html"))
    assert "Next: " in printed


THREE_ARMS = PEOPLE.with_columns(
    arm=pl.when(arm="Vaccine").then(pl.Series(np.resize(["Low", "High"], PEOPLE.height))).otherwise("arm")
)
DOSES = [{"name": arm, "weight": 0.5, "data": {"vaccine": arm, "onset": "onset_date"}} for arm in ("Low", "High")]
BARE = {"endpoints": None, "study": {}, "safety": {}, "report": {}, "enrolment": None, "start_date": None}
ONE = {**BARE, "data": KEYS["data"] | {"onset": "onset_date"}}
SHAPES = {
    "before anyone is at risk": {"cut": "2030-01-03"},
    "before the first case": {"cut": "2030-01-18"},
    "a rehearsal": {"rehearse": True},
    "a bare plan": {"keys": ONE},
    "a posterior rule": {"keys": ONE | {"success": {"rule": "posterior"}}},
    "control cases": {"keys": ONE | {"count": "control"}},
    "three arms": {"people": THREE_ARMS, "keys": {"endpoints": DOSES, "ratio": 0.5}},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_trial_has_its_reports(shape, tmp_path):
    documents = all_reports(cut_of(tmp_path, **SHAPES[shape]))
    for document in documents:
        assert {"Disposition", "Cases of each endpoint"} <= {block.title for block in labelled(document).values()}
        assert not re.search(r"\bnan\b|\bNone\b(?! (?:of|is|was|had))|\binf\b|left out:", words_of(document))
        assert ("Rehearsal" in document.marking) == (shape == "a rehearsal")
    assert ("Table 7.4b" in labelled(documents[1])) == (shape == "three arms")
    assert ("credible" in words_of(documents[1])) == (shape == "a posterior rule")


def with_cases_only_in(arm):
    return PEOPLE.with_columns(onset_date=pl.when(arm=arm).then("onset_date"))


def conclusion_of(report):
    return " ".join(block.text for block in report.blocks[1:3] if isinstance(block, Paragraph))


def assert_no_placeholder(document):
    prose = [block.text for block in document.blocks if isinstance(block, Paragraph) and block.style != "listing"]
    prose += [note for block in labelled(document).values() for note in block.footnotes]
    assert not re.search(
        r"\bnan\b|\binf\b|[ (]None[,.)]|no bound\b|(?:is|at|of|to) -[ ,.)]|∞|\(\)| [,.] |\.\.", " ".join(prose)
    )


def test_a_plan_with_no_futility_rule_reports_no_futility_boundary(tmp_path):
    for document in all_reports(cut_of(tmp_path, keys=ONE)):
        assert_no_placeholder(document)
        headings = [f"{column.span} {column.heading}" for table in tables_of(document) for column in table.columns]
        assert not re.search("[Ff]utility", " ".join([*headings, conclusion_of(document)]))


def test_an_interim_analysis_with_no_efficacy_boundary_says_so(tmp_path):
    rule = {"looks": [10, 60], "success": {"rule": "nominal", "levels": [0, 0.025]}}
    documents = all_reports(cut_of(tmp_path, keys=ONE | rule))
    conclusion = conclusion_of(documents[1])
    assert "no efficacy boundary" in conclusion
    assert "unadjusted 95% confidence interval" in conclusion
    for document in documents:
        assert_no_placeholder(document)


@pytest.mark.parametrize("statistic", ["exact", "cox"])
@pytest.mark.parametrize(("arm", "split"), [("Placebo", "split 0 vaccine"), ("Vaccine", "to 0 control")])
def test_an_arm_with_no_case_is_reported_in_words(arm, split, statistic, tmp_path):
    keys = ONE | {"success": {"rule": "spending", "statistic": statistic}}
    documents = all_reports(cut_of(tmp_path, with_cases_only_in(arm), keys, cut="2030-06-01"))
    assert split in conclusion_of(documents[1])
    for document in documents:
        assert_no_placeholder(document)


ONE = {"endpoints": [{"name": "Any", "data": {"onset": "onset_date", "by": "sex"}}]}


def closed_of(folder, people=PEOPLE, keys=None, **options):
    cut = cut_of(folder, people, ONE | (keys or {}), **options)
    return reports.closed_report(cut, Shared(cut.open))


def test_only_an_interval_that_is_not_the_prespecified_one_is_called_unadjusted(tmp_path):
    supporting = {"analyses": [{"label": "From the dose", "data": {"lag": 0}}]}
    interim = labelled(closed_of(tmp_path / "a", keys=supporting))
    assert "unadjusted 95% CI" in str(interim["Figure 6.3"].picture.spec)
    for label in ("Figure 6.3", "Table 6.1", "Table 6.2"):
        assert "The prespecified result is that of analysis 1" in interim[label].footnotes[-1]
    assert interim["Table 6.1"].columns[-1].heading == "VE, % (unadjusted 95% CI)"
    assert [row[0] for row in interim["Table 6.2"].cells()] == ["Main estimand", "From the dose"]
    single = labelled(closed_of(tmp_path / "b", keys={"looks": [60]}, cut="2030-12-01", final=True))
    assert single["Table 6.1"].columns[-1].heading == "VE, % (95% CI)"
    assert single["Table 6.1"].cells()[0][-1] == single["Table 1.2"].cells()[0][3]
    assert "djusted" not in " ".join([*single["Table 6.1"].footnotes, *single["Table 1.2"].footnotes])


def test_an_analysis_that_tests_nothing_has_no_p_value_and_no_prespecified_result(tmp_path):
    success = {"rule": "spending", "function": "obrien-fleming", "at": [3]}
    closed = closed_of(tmp_path, keys={"success": success})
    table = labelled(closed)["Table 1.2"]
    assert table.title == "Descriptive estimates (no hypothesis tested)"
    assert not any("p-value" in column.heading for column in table.columns)
    assert "prespecified result" not in words_of(closed)


def test_with_no_control_case_both_tables_say_that_ve_is_not_estimable(tmp_path):
    harmful = pl.when(pl.col("onset_date").is_not_null()).then(pl.lit("Vaccine")).otherwise("arm")
    tables = labelled(closed_of(tmp_path, PEOPLE.with_columns(arm=harmful)))
    assert tables["Table 1.2"].cells()[0][3].startswith("NE (upper limit ")
    assert tables["Table 6.1"].cells()[0][-1].startswith("NE (upper limit -")
    assert not any("interaction" in group for group in tables["Table 6.1"].data["group"])


def test_with_no_case_nothing_is_estimated_or_tested(tmp_path):
    people = PEOPLE.with_columns(onset_date=pl.lit(None, pl.Date))
    final = all_reports(cut_of(tmp_path, people, ONE, cut="2030-12-01", final=True))[2]
    assert not re.search(r"Log-rank test|Other intervals|>0\.9999", words_of(final))


def test_a_report_says_only_what_is_true_of_it(documents, final):
    closed = words_of(documents[1])
    assert not re.search("Koopman|none needed|olumns not used|The control arm is", closed)
    assert "Followed for less than 14 days after the dose" in closed or "Had a case less than 14 days" in closed
    assert "Disease: The two-sided 95% confidence interval" in closed
    plot = str(labelled(documents[1])["Figure 6.1.2"].picture.spec)
    assert "Saline" in plot
    assert "Control" not in plot
    later = replace(final.open, stopped_on=final.open.date.replace(month=6))
    assert next(Shared(later).summary()).text.startswith("The trial was stopped at the cut of 2030-06-01, and this")


def test_the_columns_that_were_not_used_are_in_the_closed_results(tmp_path):
    cut_of(tmp_path)
    endpoint = json.loads((tmp_path / "looks/closed/results.json").read_text())["endpoints"][0]
    assert any(note.startswith("Columns not used") for note in endpoint["data_notes"])


def test_advice_reaches_no_report(final):
    notes = [Advice("Add a key."), "A fact."]
    cut = replace(final, open=replace(final.open, notes=notes), notes=notes)
    for words in map(words_of, all_reports(cut)[:2]):
        assert "A fact." in words
        assert "Add a key." not in words


@pytest.mark.parametrize(
    ("column", "label"),
    [("PPEFL", "Per-protocol set (PPEFL)"), ("AGEGR1", "Age group"), ("AGEGR2", "Age group 2"), ("ward", "ward")],
)
def test_adam_columns_have_labels_unless_the_plan_gives_its_own(column, label):
    assert cs.Plan(target_ve="60%").report.label_of(column) == label
    assert cs.Plan(target_ve="60%", report={"labels": {column: "Ours"}}).report.label_of(column) == "Ours"


def test_the_prespecified_analysis_has_the_nominal_alpha_of_its_own_information(cli, tmp_path):
    cli("init trial.toml --template cdisc")
    cli("run trial.toml --cut 2020-11-07 --folder cuts --formats html")
    report = (tmp_path / "cuts/closed/closed-report-2020-11-07.html").read_text("utf-8")
    table = re.search(r"(?s)<caption>Table 1\.2 .*?</table>", report)[0]
    headings = re.findall(r"<th [^>]*>(.*?)</th>", table)
    first_row = re.findall(r"<td [^>]*>(.*?)</td>", table)[: len(headings)]
    # At a first analysis, the level is what the Lan-DeMets O'Brien-Fleming function has spent: 95 of 151 cases.
    spent = 2 * norm.sf(norm.isf(0.0125) / (95 / 151) ** 0.5)
    assert float(first_row[headings.index("Nominal alpha")]) == pytest.approx(spent, abs=1e-6)
