"""Whole journeys in a real browser, across files, plans, tabs and restarts."""

import io
import json
import re
import threading
import tomllib

import openpyxl
import pytest
from playwright.sync_api import expect

import casesplit as cs

PLAN = '# Protocol 7\ntarget_ve = "80%"  # from phase 2\nlooks = [32, 164]\n'
LOOKS = "vaccine_cases,control_cases\n4,28\n"
SCENARIO = {"Participants": "30,000", "Months": "3", "Control rate": "1.5%"}


def own_design(tab, **more):
    tab.press("New trial").settled("mistaken")
    return tab.fill({"Target VE": "60%", "Analyses": "3", **more}).settled()


def saved_plan(tab):
    return tab.download("Save plan", "button")[1].decode()


def shows(tab, selector, text):
    tab.until(lambda: text in tab.text(selector))


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
def test_a_trial_from_its_plan_to_its_stop_with_a_restart_and_the_command_line_between(
    browser, request, serve, trial_folder, people, cli
):
    plan = trial_folder / "mine.toml"
    plan.write_text(PLAN + '\n[report]\nformats = ["html"]\n')
    with serve(trial_folder) as server:
        if browser == "firefox":
            tab = request.getfixturevalue("firefox")
            tab.address = server.address
            tab.open("design")
        else:
            tab = request.getfixturevalue("new_tab")("design", address=server.address)
        tab.fill({"Analyses": "30, 45, 400"}).press("Save plan")
        tab.until(lambda: "[30, 45, 400]" in plan.read_text())
        tab.open("cut", "mistaken").fill({"Participant file": "people.csv", "Cut date": "2030-06-01"})
        shows(tab.tick("Vaccine arm", "Vaccine").press("Save the plan and take this cut"), ".summary", "Data cut 1")
        assert "Its next analysis is at 45" in tab.text(".record")
        assert people["id"][0] not in tab.text("body")
        assert "4,000" in tab.follow("open-report-2030-06-01.html")
    shows(tab, "#stopped:not([hidden])", "The link to casesplit is lost")
    assert tab.text(".lead[inert]")

    people.reverse().write_csv(trial_folder / "august.csv")
    plan.write_text(plan.read_text().replace("people.csv", "august.csv").replace('"html"', ""))
    assert cli(f"run {plan} --cut 2030-08-01 --folder {trial_folder / 'looks'} --json").json["cuts"][0] == "2030-06-01"

    with serve(trial_folder, server.port) as server:
        tab.address = server.address
        assert re.search("2030-06-01.*2030-08-01", tab.open("cut", "mistaken").text(".record"), re.DOTALL)
        tab.press("Stop the trial at the last cut").settled().fill({"Reason for stopping the trial": "Futility"})
        shows(tab.press("Record the stop"), ".record", "The trial was stopped here")
        assert "results-2030-08-01.json" in tab.follow("Closed reports (unblinded)")
        assert "The folder agrees" in tab.open("verify").text(".summary")
    assert cli(f"verify {trial_folder / 'looks'} --json").json["agrees"]
    assert "# from phase 2" in plan.read_text()


def test_other_programs_write_to_the_folder_while_it_is_open(new_tab, serve, trial_folder, people):
    plan = trial_folder / "mine.toml"
    (trial_folder / "other.toml").write_text(PLAN)
    (trial_folder / "looks.csv").write_text(LOOKS)
    with serve(trial_folder) as server:
        tab = new_tab("cut", "mistaken", server.address).fill({"Open plan": "mine.toml", "Cut date": "2030-06-01"})
        tab.settled()
        people.head(3900).write_csv(trial_folder / "people.csv")
        expect(tab.press("Take this cut").page.locator(".refusal")).to_contain_text("Nothing was recorded")
        expect(tab.summary).to_contain_text("3,900 participants")
        assert not (trial_folder / "looks").exists()

        plan.write_text(theirs := "# From a colleague\n" + plan.read_text())
        tab.open("design").fill({"Target VE": "75%"}).press("Save plan")
        expect(tab.page.locator(".refusal")).to_contain_text("not saved")
        assert plan.read_text() == theirs
        expect(tab.press("Open the one on disk").field("Target VE")).to_have_value("70%")

        tab.open("monitor", "mistaken").fill({"Analyses so far: choose from the folder": "looks.csv"})
        expect(tab.summary).to_contain_text("split 4 vaccine to 28 control")
        expect(tab.fill({"Open plan": "other.toml"}).announcement).to_contain_text("Interim analyses and Data cut")
        expect(tab.settled("mistaken").summary).to_have_count(0)


def test_a_cut_that_is_being_taken_outlasts_a_second_press_and_an_edit(new_tab, serve, trial_folder, monkeypatch):
    run, may_finish = cs.run, threading.Event()

    def held(plan, **options):
        assert options.get("check") or may_finish.wait(60)
        return run(plan, **options)

    with serve(trial_folder) as server:
        tab = new_tab("cut", "mistaken", server.address).fill({"Cut date": "2030-06-01"}).settled()
        monkeypatch.setattr(cs, "run", held)
        tab.page.get_by_role("button", name="Take this cut").evaluate("(button) => button.click()")
        expect(tab.page.locator("progress")).to_be_visible()
        expect(tab.page.get_by_role("button", name="Cancel")).to_be_hidden()
        tab.page.locator(".steps button").evaluate("(button) => button.click()")
        tab.field("Cut date").fill("1 June 2030")
        may_finish.set()
        expect(tab.summary).to_contain_text("This cut is on record already")
        expect(tab.record).to_contain_text("2030-06-01")


def test_an_uploaded_plan_through_both_views_an_example_a_reload_and_another_tab(new_tab):
    first = new_tab("monitor")
    expect(first.fill({"Analyses so far": LOOKS}).notice).to_contain_text("the plan is an example")
    expect(first.summary).to_have_count(0)
    first.upload("Open plan", "mine.toml", PLAN.encode())
    expect(first.summary).to_contain_text("split 4 vaccine to 28 control")
    expect(first.page.locator(".under")).to_contain_text(re.compile("mine.toml.*32 and 164"))
    first.download("Save: Analyses so far", "button")
    first.open("design").fill({"Target VE": "85%"}).press("Text")
    expect(first.field("Plan file")).to_have_value(PLAN.replace("80%", "85%"))
    first.fill({"Plan file": first.field("Plan file").input_value().replace("164", "50")}).press("Form")
    first.fill({"Open an example plan": "spending", "Null VE": "10%"})
    expect(first.announcement).to_contain_text("only the example")
    first.page.reload()
    expect(first.settled().field("Analyses")).to_have_value("32, 50")
    assert saved_plan(first) == PLAN.replace("80%", "85%").replace("164", "50")
    second = new_tab("monitor", "mistaken")
    expect(second.field("Analyses so far")).to_have_value("")
    first.fill({"Null VE": "0%"})
    expect(second.trial).to_contain_text("against 0%")


def test_uploaded_looks_can_be_edited_are_never_stored_and_are_not_left_unasked(new_tab):
    tab = own_design(new_tab("design"), **{"Analyses": "32, 64, 164"}).open("monitor", "mistaken")
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["vaccine_cases", "control_cases"], [13, 19]):
        book.active.append(row)
    book.save(content)
    tab.upload("Analyses so far", "looks.xlsx", content.getvalue())
    expect(tab.summary).to_contain_text("split 13 vaccine to 19 control")
    text = tab.field("Analyses so far").input_value()
    expect(tab.fill({"Analyses so far": text + "27\t37\n"}).summary).to_contain_text("split 27 vaccine to 37 control")
    kept = tab.page.evaluate("async () => [{...localStorage}, {...sessionStorage}, await indexedDB.databases()]")
    assert "vaccine_cases" not in json.dumps(kept)
    assert tab.page.context.cookies() == []
    tab.page.evaluate("setTimeout(() => location.reload())")
    tab.until(lambda: tab.questions_on_leaving == 1)
    assert b"27\t37" in tab.download("Save: Analyses so far", "button")[1]
    tab.settled().page.reload()
    expect(tab.settled("mistaken").field("Analyses so far")).to_have_value("")
    assert tab.questions_on_leaving == 1


def test_optimal_keeps_the_users_trial_can_be_undone_and_is_compared_with_a_pinned_design(new_tab):
    tab = own_design(new_tab("design"), **{"Target VE": "80%", "Allocation ratio": "2:1", **SCENARIO})
    before = saved_plan(tab)
    tab.press("Pin to compare").settled().press("optimal")
    expect(tab.trial).to_contain_text("optimal rule")
    assert tomllib.loads(saved_plan(tab.settled())) == {**tomllib.loads(before), "success": {"rule": "optimal"}}
    expect(tab.open("pinned").page.locator(".lead")).to_contain_text(re.compile(r"cases.*months?", re.DOTALL))
    expect(tab.press("Undo").trial).to_contain_text("spending rule")
    assert saved_plan(tab) == before
    expect(tab.press("Redo").trial).to_contain_text("optimal rule")


def test_a_pasted_table_with_its_own_headings_has_a_picker_for_each_role(new_tab):
    tab = new_tab("table")
    tab.fill({"Table": "Trial\tSick A\tSick B\tSize A\tSize B\nOne\t16\t62\t14964\t4902\n"})
    expect(tab.page.locator(".preview").get_by_role("cell", name="14964")).to_be_visible()
    tab.fill({"Vaccine cases": "Sick A", "Control cases": "Sick B"}).settled("mistaken")
    assert "--" not in tab.page.locator(".answer").inner_text()
    tab.fill({"Vaccine participants": "Size A", "Control participants": "Size B"})
    expect(tab.page.locator(".details")).to_contain_text("91.5")
    tab.fill({"Vaccine participants": "", "Control participants": ""})
    for heading in ("Size A", "Size B"):
        tab.field(f"Ignore {heading}").check()
    expect(tab.settled().page.locator(".details")).to_contain_text("74.2")


def test_typing_one_value_takes_the_examples_others_away(new_tab):
    tab = new_tab("counts").fill({"Person-time, vaccine arm": "100"})
    for label in ("Person-time, control arm", "Vaccine cases", "Control cases"):
        expect(tab.field(label)).to_have_value("")
    expect(tab.summary).to_have_count(0)
    expect(tab.press("Undo").field("Person-time, control arm")).to_have_value("2222")
    tab.open("decode").fill({"Reported VE": "94.5%"})
    expect(tab.field("Or VE above")).to_have_value("")
    expect(tab.notice).to_have_text("To get a result, fill in: Cases.")
    expect(tab.fill({"Cases": "95"}).summary).to_contain_text("5 v 90")


def test_the_first_chart_of_counts_shows_the_tables_efficacy(new_tab):
    tab = new_tab("counts").fill({"Vaccine cases": "11", "Control cases": "185"}).settled()
    chart = tab.download("SVG")[1].decode()
    assert "94.1%" in chart
    assert not re.search("(?i)median|posterior|prior", chart + tab.summary.inner_text())
    expect(tab.page.locator(".details")).to_contain_text("94.1")
