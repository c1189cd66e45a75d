import csv
import datetime
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from propagule import monitor
from propagule.cli import main

PHONE = {"width": 360, "height": 740}
NAME = '=1+1 <img src=x onerror="fail()">, Ōtaki'


def open_plan(page, server, plan=None, **design):
    plan = plan or monitor.design(**(design or {"threshold": 5, "k": 2.5, "bout_size": 5}))
    monitor.save_plan(plan, server.workspace.root / "plan.json")
    page.set_viewport_size(PHONE)
    page.goto("/scouting")
    page.get_by_role("link", name="plan.json").click()
    return plan


def record(page, *counts):
    """By keyboard alone, from the first box."""
    page.locator("#count-0").focus()
    for count in counts:
        page.keyboard.type(str(count))
        page.keyboard.press("Enter")


def headline(page):
    return page.locator("#decision strong")


def decided_by_command(page, server, tmp_path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export all fields").click()
    download.value.save_as(table := tmp_path / "scouting.csv")
    plan, out = server.workspace.root / "plan.json", tmp_path / "decided"
    assert main(["monitor", "test", str(table), "--plan", str(plan), "--out", str(out), "--no-report"]) == 0
    with (out / "decisions.csv").open(encoding="utf-8-sig") as file:
        return [(row["field"], row["advice"], int(row["units_used"])) for row in csv.DictReader(file)]


def test_count_reload_correct_and_export(page, server, tmp_path):
    open_plan(page, server)
    expect(headline(page)).to_have_text("Take 5 samples")
    record(page, 4, 6, "", 5, 7)
    expect(headline(page)).to_have_text("Take 1 more sample")
    expect(page.locator("#bouts")).to_contain_text("1 blank left out")
    record(page, 90)
    expect(headline(page)).to_have_text("Treat")

    page.locator("#count-0").fill("3")
    page.reload()
    expect(headline(page)).to_have_text("Treat")
    expect(page.locator("#count-0")).to_have_value("3")

    page.get_by_role("button", name="Correct Bout 2").click()
    page.locator("#count-0").fill("9")
    page.get_by_role("button", name="Save correction").click()
    expect(headline(page)).to_have_text("Take 5 more samples")
    expect(page.locator("#count-0")).to_have_value("3")

    page.get_by_role("button", name="New field").click()
    page.keyboard.type(NAME)
    record(page, 0, 0, 0, 0, 0)
    record(page, 0, 0, 0, 0, 0)
    expect(headline(page)).to_have_text("Do not treat")
    expect(page.locator("#field option").last).to_have_text(NAME)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert decided_by_command(page, server, tmp_path) == [
        ("Field 1", "take 5 more samples", 5),
        (f"'{NAME}", "do not treat", 10),
    ]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (["", "", "", "", ""], "A blank is not a zero"),
        ([1, "2.5", 1, 1, 1], 'Unit 2: "2.5" is not a count'),
        ([1, 1, 1, 1, -3], 'Unit 5: "-3" is not a count'),
    ],
)
def test_bad_counts_are_not_recorded(page, server, counts, message):
    open_plan(page, server)
    record(page, *counts)
    expect(page.locator("#entry-fault")).to_contain_text(message)
    expect(page.locator("[aria-invalid=true]")).to_be_focused()
    expect(page.locator("#bouts")).to_have_text("None yet.")


def test_totals_must_be_possible_and_end_at_a_check(page, server):
    open_plan(page, server, threshold=0.15, margin=0.4, family="binomial", bout_size=10)
    for count, inspected, message in [(11, 10, "more than the 10"), (2, 13, "past the plan's check"), (2, "", "whole")]:
        page.get_by_label("Infested").fill(str(count))
        page.get_by_label("Units inspected").fill(str(inspected))
        page.get_by_role("button", name="Record bout").click()
        expect(page.locator("#entry-fault")).to_contain_text(message)


def test_a_missed_bout_keeps_its_place_in_the_season(page, server, tmp_path):
    plan = monitor.design([2, 20, 3], k=8, bout_size=4, margin=0.5)
    dates = tuple(datetime.date(2026, 5, day) for day in (1, 8, 15))
    open_plan(page, server, replace(plan, bout_names=("early", "peak", "late"), bout_dates=dates))
    record(page, 2, 2, 2, 2)
    page.get_by_role("button", name="Missed this bout").click()
    expect(page.locator("#decision")).to_contain_text("stricter rule")
    expect(page.locator("#entry-title")).to_have_text("late, due 2026-05-15")
    record(page, 12, 12, 12, 12)
    expect(headline(page)).to_have_text("Treat")
    assert decided_by_command(page, server, tmp_path) == [("Field 1", "treat", 8)]


def test_entries_outlast_the_browsers_storage(page, server):
    open_plan(page, server)
    record(page, 0, 0, 0, 0)
    page.keyboard.type("0")
    with page.expect_response(lambda response: '"bouts":[{' in (response.request.post_data or "")):
        page.keyboard.press("Enter")
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.locator("#bouts")).to_contain_text("0, 0, 0, 0, 0")


def test_the_standalone_file_needs_no_server(page, server, tmp_path):
    open_plan(page, server, threshold=5, k=monitor.Taylor(1.8, 1.4), bout_size=3, method="stbp", max_units=6)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as one file").click()
    download.value.save_as(file := tmp_path / "carried.html")
    page, requests = page.context.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    record(page, 20, 31, 18)
    page.reload()
    expect(headline(page)).to_have_text("Treat")
    expect(page.locator("#course circle")).to_have_count(1)
    assert decided_by_command(page, server, tmp_path) == [("Field 1", "treat", 3)]
    assert {url for url in requests if not url.startswith("blob:")} == {file.as_uri()}


def test_a_dropped_file_that_is_no_plan_is_explained(page):
    page.goto("/scouting")
    page.locator("input[type=file]").set_input_files({"name": "a.json", "mimeType": "text/plain", "buffer": b"{}"})
    expect(page.get_by_role("alert").first).to_contain_text("is not a sampling plan")


def test_older_entries_do_not_replace_newer(client, server):
    for updated, name in [(2, "newer"), (1, "older")]:
        field = {"name": name, "bouts": [], "draft": None, "correction": None}
        entries = {"fields": [field], "current": 0, "updated": updated}
        assert client.post("/api/scouting/0123456789abcdef", json=entries).status_code == 200
    assert "newer" in server.workspace.file("scouting/0123456789abcdef.json").read_text()


def test_entries_from_a_newer_release_are_never_overwritten(client, server):
    server.workspace.path("scouting").mkdir()
    newer = '{"kind": "scouting entries", "format_version": 2}'
    (kept := server.workspace.path("scouting/0123456789abcdef.json")).write_text(newer)
    entries = {"fields": [{"name": "A", "bouts": [], "draft": None, "correction": None}], "current": 0, "updated": 1}
    assert "move that file away" in client.post("/api/scouting/0123456789abcdef", json=entries).json()["message"]
    assert kept.read_text() == newer
    assert client.post("/api/scouting/fedcba9876543210", json=entries | {"current": 1}).status_code == 400
