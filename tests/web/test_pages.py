"""Each page's job, in real Chromium."""

import io
import json
import re
from pathlib import Path

import docx
import openpyxl
import pytest
from playwright.sync_api import expect

import casesplit as cs
from casesplit.web.pages import JOBS, PAGES

# For each job: a field, what to type in it, and what the conclusion then says.
EDITS = {
    "counts": ("Control cases", "86", "about 91%"),
    "table": ("Table", "label\tvaccine_cases\tcontrol_cases\nOnly row\t11\t185", "1 row"),
    "pool": ("Groups to pool", "Race", "Race"),
    "participants": ("Lag", "7", "156 cases"),
    "prior": ("Prior", "uniform_ve", "50%"),
    "sensitivity": ("Control cases", "18", "none of the 7 priors"),
    "decode": ("Cases", "170", "170"),
    "compare": ("Splits", "5 v 90\n11 v 185", "185"),
    "explain": ("Cases", "164", "82 v 82"),
    "design": ("Cases at each look", "50, 100, 150, 200", "4 analyses"),
    "monitor": ("Looks so far", "vaccine_cases,control_cases\n10,22", "Continue: at look 1"),
    "simulate": ("True VE", "75%", "true VE of 75%"),
    "enrol": ("Cases wanted by", "9", "month 9"),
    "forecast": ("Cut date", "2026-05-01", "cases in 2"),
    "detect": ("Participants", "3000", "3,000"),
    "limit": ("Participants", "3000", "3,000"),
    "increase": ("Risk ratio", "3.5", "0.35%"),
    "events": (
        "Table",
        "event,vaccine_cases,control_cases,vaccine_participants,control_participants\nRash,90,9,900,900",
        "Rash",
    ),
    "harm": ("To case", "25", "25"),
}
HOSTILE = "</script><img src=x onerror=alert(1)>"


def test_it_opens_on_pfizers_result(new_tab):
    tab = new_tab("counts")
    tab.page.goto(tab.address)
    expect(tab.summary).to_contain_text("8 cases in the vaccine arm and 162")
    expect(tab.page.locator(".details")).to_contain_text("90.3% to 97.6%")
    expect(tab.page.get_by_role("img", name="Chart: Prior and posterior after 8 v 162")).to_be_visible()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_job_follows_its_inputs_and_its_command_gives_the_same_numbers(page, new_tab, cli):
    tab = new_tab(page.jobs[0].name)
    for job in page.jobs:
        label, text, conclusion = EDITS[job.name]
        before = tab.open(job.name).summary.text_content()
        tab.field(label).fill(text)
        expect(tab.summary).not_to_have_text(before)
        expect(tab.settled().summary).to_contain_text(conclusion)
        for link in tab.page.locator(".reproduce a").all_text_contents():
            Path(link).write_bytes(tab.download(link)[1])
        printed = cli(tab.page.locator("[data-code=command]").text_content().removeprefix("casesplit") + " --json").json
        assert json.loads(tab.download("JSON")[1]) in (printed, printed.get("pooled"), printed.get("sensitivity"))
    name, report = tab.download("Report")
    assert name == f"{page.jobs[-1].name}-report.html"
    assert conclusion in report.decode()
    assert f"casesplit {page.jobs[-1].command}" in report.decode()


def test_every_job_fits_a_phone_and_explains_its_fields(new_tab):
    tab = new_tab("counts", viewport={"width": 360, "height": 740})
    for job in JOBS:
        tab.open(job)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360, job
        unexplained = """[...document.querySelectorAll('.field')].filter((field) =>
            !field.querySelector('.help').textContent || !field.querySelector('label, legend').textContent).length"""
        assert tab.page.evaluate(unexplained) == 0, job


def test_word_excel_and_chart_downloads(new_tab):
    tab = new_tab("counts")
    word = docx.Document(io.BytesIO(tab.download("Word report")[1]))
    assert any("90.3% to 97.6%" in cell.text for table in word.tables for row in table.rows for cell in row.cells)
    assert 162 in next(
        openpyxl.load_workbook(io.BytesIO(tab.download("Excel")[1])).active.iter_rows(2, values_only=True)
    )
    tab.press("Share of cases")
    expect(tab.page.locator("img[data-chart=share]")).to_be_visible()
    name, picture = tab.download("PNG")
    assert (name, picture[:4]) == ("share.png", b"\x89PNG")


def test_a_mistake_shows_beside_its_field_and_the_rest_stays(new_tab):
    tab = new_tab("counts")
    tab.field("Vaccine cases").fill("11")
    tab.field("Null VE").fill("50")
    expect(tab.mistake("null")).to_have_text("This is 50; write 50% or 0.5.")
    expect(tab.field("Null VE")).to_have_attribute("aria-invalid", "true")
    expect(tab.field("Vaccine cases")).to_have_value("11")
    expect(tab.page.locator(".lead")).to_have_attribute("inert", "")
    tab.field("Null VE").fill("50%")
    expect(tab.summary).to_contain_text(re.compile("11 cases.*exceeds 50%"))
    expect(tab.mistake("null")).to_be_empty()


def test_pfizers_person_time_does_not_follow_other_counts_but_the_visitors_own_does(new_tab):
    tab = new_tab("counts")
    tab.field("Control cases").fill("16")
    expect(tab.page.locator("[data-code=command]")).to_contain_text("analyze 8 16 --prior")
    tab.field("Person-time, vaccine arm").fill("200")
    tab.field("Person-time, control arm").fill("100")
    tab.field("Control cases").fill("40")
    expect(tab.summary).to_contain_text("about 90%")


def test_it_works_by_keyboard(new_tab):
    tab = new_tab("counts")

    def tab_to(target):
        for _ in range(60):
            tab.page.keyboard.press("Tab")
            if target.evaluate("(element) => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    tab_to(tab.page.get_by_role("link", name="Safety"))
    tab.page.keyboard.press("Enter")
    tab_to(tab.field("Participants"))
    tab.page.keyboard.type("3000")
    expect(tab.summary).to_contain_text("3,000")
    tab_to(tab.settled().page.get_by_role("link", name="CSV"))
    with tab.page.expect_download() as coming:
        tab.page.keyboard.press("Enter")
    assert "3000" in Path(coming.value.path()).read_text("utf-8-sig")


def test_a_participant_file_with_column_pickers(new_tab):
    tab = new_tab("participants")
    tab.upload("Participant file", "old.xls", b"not a table")
    expect(tab.mistake("table")).to_contain_text("old.xls is in a format that casesplit does not read")
    table = cs.synthetic(3000, shape="time").rename({"arm": "trt", "days": "fu", "infected": "ill"})
    tab.upload("Participant file", "my trial.csv", table.write_csv().encode())
    expect(tab.mistake("arm")).to_have_text("This is needed.")
    tab.field("Arm").select_option("trt")
    tab.page.get_by_role("group", name="Vaccine arm").get_by_label("Vaccine").check()
    tab.field("Follow-up is given as").select_option("A time and an event")
    tab.field("Time").select_option("fu")
    tab.field("Event").select_option("ill")
    expect(tab.summary).to_have_text(cs.cohort(table, arm="trt", vaccine="Vaccine", time="fu", event="ill").summary())
    expect(tab.page.locator("[data-code=command]")).to_contain_text("cohort 'my trial.csv' --arm trt --vaccine Vaccine")
    tab.press("Remove")
    expect(tab.summary).to_contain_text("20,000 rows")


def test_an_adtte_with_its_adsl(new_tab, cli):
    tab, table = new_tab("participants"), cs.synthetic(2000, shape="adtte")
    table.drop("TRTP").write_csv("adtte.csv")
    table.select("USUBJID", TRT01P="TRTP").write_csv("adsl.csv")
    tab.upload("Participant file", "adtte.csv", Path("adtte.csv").read_bytes())
    expect(tab.mistake("arm")).not_to_be_empty()
    tab.page.get_by_text("CDISC ADaM").click()
    tab.upload("ADSL", "adsl.csv", Path("adsl.csv").read_bytes())
    tab.field("Arm").select_option("TRT01P")
    tab.page.get_by_role("group", name="Vaccine arm").get_by_label("Vaccine").check()
    expect(tab.summary).to_contain_text("2,000 rows")
    command = tab.page.locator("[data-code=command]").text_content().removeprefix("casesplit")
    assert json.loads(tab.settled().download("JSON")[1]) == cli(f"{command} --json").json


def test_the_design_pages_plan_is_a_file_and_serves_other_pages(new_tab):
    tab = new_tab("design")
    tab.press("One look")
    expect(tab.summary).to_contain_text("154 cases")
    name, plan = tab.settled().download("Plan file")
    assert name == "plan.toml"
    tab.field("Plan").select_option("A plan file")
    expect(tab.field("Plan file")).to_have_value(plan.decode())
    tab.upload("Plan file", "mine.toml", b'target_ve = "80%"\nlooks = [20, 41]\n')
    expect(tab.summary).to_contain_text("20 and 41 cases")
    tab.open("simulate")
    expect(tab.page.locator(".details")).to_contain_text("41")
    assert b"41" in tab.download("Plan file")[1]


def test_a_long_search_shows_progress_leaves_the_app_usable_and_can_be_cancelled(new_tab):
    tab = new_tab("simulate")
    tab.field("Trials").fill("100000000")
    expect(tab.page.locator("progress[value]")).to_be_visible()
    tab.open("detect").field("Participants").fill("3000")
    expect(tab.summary).to_contain_text("3,000")
    tab.page.get_by_role("link", name="Calendar").click()
    tab.press("Cancel")
    expect(tab.page.get_by_role("button", name="Run again")).to_be_focused()
    tab.field("Trials").fill("777")
    expect(tab.settled().page.locator("[data-code=command]")).to_contain_text("--trials 777")


def test_labels_stay_text(new_tab):
    tab = new_tab("table")
    table = f"label,vaccine_cases,control_cases,{HOSTILE}\n{HOSTILE},1,9,x\n=1+1,2,8,y\n"
    tab.upload("Table", "<img src=x onerror=alert(1)>.csv", table.encode())
    expect(tab.page.get_by_role("cell", name=HOSTILE)).to_be_visible()
    expect(tab.settled().page.locator("option", has_text=HOSTILE).first).to_be_attached()
    assert tab.page.locator("main img").count() == 1
    assert HOSTILE not in tab.download("Report")[1].decode()
    assert b"'=1+1" in tab.download("CSV")[1]


def test_uploads_are_kept_apart_and_deleted(new_tab, server):
    first, second = new_tab("table"), new_tab("table")
    first.upload("Table", "secret.csv", b"label,vaccine_cases,control_cases\nunblinded row,1,9\n")
    expect(first.page.get_by_role("cell", name="unblinded row")).to_be_visible()
    (stored,) = server.stored(b"unblinded row")
    assert stored.parents[1].stat().st_mode & 0o077 == 0
    token = first.page.locator("[name='table:upload']").input_value()
    second.page.locator("[name='table:upload']").evaluate("(input, token) => { input.value = token }", token)
    second.field("Level").fill("90%")
    expect(second.mistake("table")).to_contain_text("no longer here")
    first.page.close()
    server.wait_until_gone(b"unblinded row")


def test_a_file_over_the_limit_is_refused_beside_its_field(new_tab):
    tab = new_tab("table")
    tab.upload("Table", "large.csv", b"1" * 1_000_001)
    expect(tab.mistake("table")).to_contain_text("over the limit of 1 MB")


def test_the_page_says_when_the_server_has_stopped(new_tab, own_server):
    tab = new_tab("counts", own_server.address)
    own_server.process.terminate()
    expect(tab.page.locator("#stopped")).to_be_visible()
    expect(tab.page.locator(".lead")).to_have_attribute("inert", "")
