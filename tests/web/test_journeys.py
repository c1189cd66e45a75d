"""What a user does, in a real browser."""

import json
import os
import re
import shlex
import tomllib
import zipfile
from contextlib import chdir

import psutil
import pytest
from playwright.sync_api import expect
from xlsxwriter import Workbook

from propagule.cli import main
from propagule.web.catalogue import form_address, topics
from propagule.web.server import redirect_file

MARKUP = "<img src=x onerror=alert(1)>"
SURVEYS = "year,detections,confidence\n2020,0,0.8\n2021,0,0.8\n"


def field(page, name):
    return page.locator(f"[data-field={name}]")


def drop(page, name, files):
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
            return transfer;
        }""",
        files,
    )
    field(page, name).locator(".drop").first.dispatch_event("drop", {"dataTransfer": transfer})
    expect(field(page, name).locator(".drop select").first).not_to_have_value("")


def run(page):
    page.get_by_role("button", name="Run", exact=True).click()


def answer(page):
    return page.frame_locator("iframe").locator(".answer")


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_long_run(page, server):
    rows = (f"A,2025-01-{1 + hour // 24:02} {hour % 24}:00,{hour * 7 % 5 // 3},{hour % 17}" for hour in range(600))
    (server.workspace.root / "hours.csv").write_text("\n".join(["site,hour_start,moths,wind", *rows]))
    page.goto(form_address("flight validate", hours="hours.csv", count="moths", repeats="10000"))
    run(page)
    expect(page.locator("#progress")).to_contain_text(" of 40,000")
    (job,) = server.app.state.jobs.running.values()
    return psutil.Process(job.worker.process.pid)


@pytest.mark.parametrize("topic", [topic for topic in topics() if topic.is_question], ids=lambda topic: topic.name)
def test_a_question_is_answered_with_example_data(page, topic):
    question = page.get_by_role("region", name=topic.heading)
    question.get_by_role("button", name="Try it with example data").click()
    outcome = page.locator(".badge.done, .problem, .error:not(:empty)").first
    assert outcome.inner_text() == "Done"
    expect(answer(page)).not_to_be_empty()
    expect(page.get_by_text("This example is simulated")).to_be_visible()


def test_a_workbook_is_matched_by_menu_run_downloaded_and_repeated(page, server, tmp_path):
    with Workbook(path := tmp_path / "Erhebung Süd.xlsx") as workbook:
        sheet = workbook.add_worksheet("Daten")
        for number, row in enumerate([["Fallen"], ["Jahr", "Funde", "confidence"], [2020, 0, 0.8], [2021, 0, 0.8]]):
            sheet.write_row(number, 0, row)
    page.goto("/commands/monitor/freedom")
    page.get_by_label("Yearly chance of introduction").fill("0")
    field(page, "surveys").locator("input[multiple]").set_input_files(path)
    expect(field(page, "surveys").locator(".error")).to_contain_text('no column "year"')
    expect(field(page, "surveys")).to_contain_text('sheet "Daten": 2 rows and 3 columns')
    page.get_by_label("Your column for year").select_option("Jahr")
    page.get_by_label("Your column for detections").select_option("Funde")
    expect(field(page, "surveys")).to_contain_text("2020 to 2021")
    expect(page.get_by_label("Your column for year")).to_have_value("Jahr")
    run(page)
    # Even odds, and two surveys that each miss one time in five: 1 / (1 + 0.2 * 0.2) = 0.9615.
    expect(answer(page)).to_contain_text(re.compile(r"96\.[12]%"))

    folder = server.workspace.root / "runs/1-monitor-freedom"
    with page.expect_download() as one:
        page.get_by_role("link", name="summary.json").click()
    assert one.value.path().read_bytes() == (folder / "summary.json").read_bytes()
    with page.expect_download() as every:
        page.get_by_role("link", name="Download all").click()
    assert sorted(zipfile.ZipFile(every.value.path()).namelist()) == [
        f"{folder.name}/{name}" for name in summary(folder)["files"]
    ]

    _, *words = shlex.split(page.locator("#command-line").inner_text())
    lines = page.locator("#study-lines").inner_text()
    (step,) = tomllib.loads(lines)["steps"]
    (server.workspace.root / "study.toml").write_text(lines, encoding="utf-8")
    with chdir(server.workspace.root):
        assert main([*words, "--no-report"]) == main(["run", "study.toml", "--out", "study", "--no-report"]) == 0
    for repeated in (words[-1], f"study/{step}"):
        assert summary(server.workspace.root / repeated)["answer"] == summary(folder)["answer"]

    page.get_by_role("link", name="Change and run again").click()
    expect(page.get_by_label("Your column for detections")).to_have_value("Funde")


def test_each_table_of_a_command_is_matched_on_its_own(page):
    page.goto(form_address("spread fit", start="2005", size="ha", travellers="boats"))
    drop(page, "sites", {"lakes.csv": "Lake,ha,x_km,y_km\nA,5,0,0\nB,7,3,4\n"})
    drop(page, "origins", {"towns.csv": "origin_id,boats,x_km,y_km\nT,50,1,1\n"})
    drop(page, "surveys", {"visits.csv": "Water;year;detected\nA;2005;1\nB;2006;0\n"})
    for name, heading in (("sites", "Lake"), ("surveys", "Water")):
        field(page, name).get_by_label("Your column for site_id").select_option(heading)
        expect(field(page, name).locator(".matches")).to_contain_text("A, B")
    expect(field(page, "surveys").locator(".matches")).to_contain_text("2005 to 2006")


def test_a_plan_is_made_by_keyboard_and_feeds_the_next_command(page):
    page.goto("/commands/monitor/design")
    expect(page.get_by_label("Threshold", exact=True)).to_be_visible()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    # Past the button for the example.
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_label("Threshold", exact=True)).to_be_focused()
    page.keyboard.type("9")
    page.keyboard.press("Tab")
    page.keyboard.type("4.6\n")
    page.get_by_role("link", name="Monitor test").press("Enter")
    expect(page.get_by_label("Plan", exact=True)).to_have_value("runs/1-monitor-design")
    expect(field(page, "plan").locator("option:checked")).to_have_text("Result of Run 1: monitor design")
    drop(page, "counts", {f"{MARKUP}.csv": f"field,{MARKUP}\n" + f"{MARKUP},60\n" * 30})
    expect(field(page, "counts").locator(".sheet")).to_contain_text(MARKUP)
    page.get_by_label("Pick: Column of counts").select_option(MARKUP)
    run(page)
    expect(answer(page)).to_contain_text(f"{MARKUP}: treat")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(MARKUP)
    expect(page.locator("#command-line")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_errors_appear_beside_their_fields(page):
    page.goto("/commands/monitor/freedom")
    page.get_by_text("More options").click()
    page.get_by_label("Prior").fill("even")
    page.get_by_text("More options").click()
    run(page)
    expect(field(page, "surveys").locator(".error")).to_contain_text("“Surveys” is missing.")
    expect(page.get_by_label("Surveys", exact=True)).to_be_focused()
    expect(field(page, "prior").locator(".error")).to_contain_text('is "even"')
    expect(page.get_by_label("Prior")).to_be_visible()
    expect(page.get_by_label("Prior")).to_have_attribute("aria-invalid", "true")

    page.get_by_label("Prior").fill("")
    page.get_by_label("Yearly chance of introduction").fill("0.1")
    drop(page, "surveys", {"s.csv": SURVEYS.replace("2021,0", "2021,some")})
    run(page)
    page.wait_for_url("**again=1-monitor-freedom")
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_visible()
    for _ in ("now", "after a reload"):
        expect(field(page, "surveys").locator(".error")).to_contain_text('s.csv, row 3, column "detections": "some"')
        expect(field(page, "prior").locator(".error")).to_be_empty()
        expect(page.get_by_label("Yearly chance of introduction")).to_have_value("0.1")
        page.reload()


def test_files_dropped_together_become_named_layers(page):
    page.goto("/commands/riskmap/apply")
    drop(page, "layer", {"Rain.tif": "", "Road.shp": "", "Road.dbf": ""})
    drop(page, "network", {"net.dne": ""})
    page.get_by_label("Node to map").fill("Risk")
    with page.expect_request("**/api/runs") as asked:
        run(page)
    assert asked.value.post_data_json["settings"]["layer"] == ["Rain=uploads/1/Rain.tif", "Road=uploads/1/Road.shp"]


def test_a_whole_folder_can_be_dropped(page, server, tmp_path):
    (tmp_path / "Island/gis").mkdir(parents=True)
    for name in ("map.toml", "network.toml", "gis/rain.tif", ".hidden"):
        (tmp_path / "Island" / name).write_text(name)
    page.goto("/commands/riskmap/run")
    zone = field(page, "map_file").locator(".drop").bounding_box()
    dragged = {"items": [], "files": [str(tmp_path / "Island")], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": zone["x"] + 8, "y": zone["y"] + 8, "data": dragged})
    expect(page.get_by_label("Map file", exact=True)).to_have_value("uploads/1/Island/map.toml")
    assert server.workspace.file("uploads/1/Island/gis/rain.tif").read_text() == "gis/rain.tif"


def test_a_long_run_shows_progress_and_is_cancelled(page, server, finish, until):
    process = start_long_run(page, server)
    assert finish("monitor survey-size", design_prevalence="1%")["status"] == "done"
    helpers = process.children(recursive=True)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#problem")).to_contain_text("cancelled")
    assert not process.is_running()
    until(lambda: all(map(has_ended, helpers)))
    assert sorted(path.name for path in server.workspace.path("runs").iterdir()) == [
        ".records",
        "2-monitor-survey-size",
    ]


def test_a_crash_loses_nothing_else(page, server, finish):
    earlier = finish("monitor survey-size", design_prevalence="1%")
    start_long_run(page, server)
    (job,) = server.app.state.jobs.running.values()
    job.worker.kill()
    expect(page.get_by_role("heading", name="The run stopped")).to_be_visible()
    page.goto(f"/runs/{earlier['id']}")
    expect(answer(page)).to_contain_text("299")


def test_past_runs_are_listed_after_a_restart(page, server, serving, finish):
    finish("monitor survey-size", design_prevalence="1%")
    server.workspace.runs.begin("flight fit", {})
    (server.workspace.root / "runs/.records/3-rank-list.json").write_text("{")
    with serving(server.workspace.root) as again:
        later = page.context.browser.new_page()
        later.route(lambda url: not url.startswith(f"{again.origin}/"), lambda route: route.abort())
        later.goto(again.address)
        later.get_by_role("link", name="Past runs").click()
        expect(later.locator(".runs .badge")).to_have_text(["Stopped", "Done"])
        later.get_by_role("link", name="Run 1: monitor survey-size").click()
        expect(answer(later)).to_contain_text("299")
        later.close()


def test_every_form_starts_folded_is_labelled_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    overflow = "document.documentElement.scrollWidth - innerWidth"
    unlabelled = """all => all.filter(each => !each.hidden && !each.labels.length && !each.ariaLabel).length"""
    assert page.evaluate(overflow) <= 0
    page.get_by_role("link", name="Use my files").first.click()
    expect(page.get_by_label("Pest records", exact=True)).to_be_visible()
    for command in (command for topic in topics() for command in topic.commands):
        page.goto(form_address(command.name))
        expect(page.locator(".field").first).to_be_visible()
        assert page.locator("details[open]").count() == 0, command.name
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert page.evaluate(overflow) <= 0, command.name
        assert page.locator("input, select").evaluate_all(unlabelled) == 0, command.name


def test_a_run_is_deleted_and_its_number_is_not_used_again(page, server, finish):
    plan = finish("monitor design", threshold="5", k="2")["id"]
    (server.workspace.root / "counts.csv").write_text("field,count\nA,9\n")
    last = finish("monitor test", counts="counts.csv", plan=f"runs/{plan}")["id"]
    page.goto(f"/runs/{plan}")
    page.get_by_role("button", name="Delete this run").click()
    expect(page.get_by_role("dialog")).to_contain_text("could no longer be repeated: run 2.")
    page.keyboard.press("Enter")
    page.goto(f"/runs/{last}")
    page.get_by_role("button", name="Delete this run").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator(".runs a")).to_have_text(["Run 1: monitor design"])
    assert sorted(path.name for path in server.workspace.path("runs").iterdir()) == [".records", plan]
    assert server.workspace.file("counts.csv")
    assert finish("monitor survey-size", design_prevalence="1%")["id"].startswith("3-")


def test_a_network_s_nodes_are_offered_and_a_finding_may_be_typed_whole(page, server):
    nodes = '[nodes.Rain]\nstates = ["dry", "wet"]\ntable = [0.8, 0.2]\n[nodes.Fly]\nstates = ["no", "yes"]\n'
    page.goto("/commands/network/query")
    drop(page, "network", {"net.toml": nodes + 'parents = ["Rain"]\ntable = { dry = [1, 0], wet = [0.3, 0.7] }'})
    expect(page.locator("#nodes option")).to_have_count(2)
    page.get_by_label("Findings: name").fill("Rain")
    page.get_by_label("Findings: value").focus()
    assert page.get_by_label("Findings: value").evaluate("box => [...box.list.options].map(o => o.value)") == [
        "dry",
        "wet",
    ]
    page.get_by_label("Findings: name").fill("Rain=wet")
    run(page)
    expect(answer(page)).to_contain_text("70")


def test_a_folder_can_be_chosen_without_dragging(page, server, tmp_path):
    (tmp_path / "Island/gis").mkdir(parents=True)
    for name in ("map.toml", "gis/rain.tif", ".hidden"):
        (tmp_path / "Island" / name).write_text(name)
    page.goto("/commands/riskmap/run")
    with page.expect_file_chooser() as dialog:
        page.get_by_role("button", name="Folder for Map file").press("Enter")
    dialog.value.set_files(tmp_path / "Island")
    expect(page.get_by_label("Map file", exact=True)).to_have_value("uploads/1/Island/map.toml")
    assert sorted(server.workspace.files()) == ["uploads/1/Island/gis/rain.tif", "uploads/1/Island/map.toml"]


def test_the_private_file_opens_the_workbench(browser, server):
    with redirect_file(server.workspace.root, server.address) as door, browser.new_context() as stranger:
        assert os.name == "nt" or door.stat().st_mode & 0o077 == 0
        page = stranger.new_page()
        page.goto(door.as_uri(), wait_until="commit")
        expect(page.get_by_role("link", name="Past runs")).to_be_visible()
    assert not door.exists()


def test_a_form_s_own_example_shows_how_it_is_filled_in(page):
    page.goto("/commands/monitor/survey-size")
    page.get_by_role("button", name="Try it with example data").click()
    expect(page.locator(".heading .badge")).to_have_text(["Done", "Simulated data"])
    page.get_by_role("link", name="Change and run again").click()
    expect(page.get_by_label("Design prevalence")).not_to_have_value("")
