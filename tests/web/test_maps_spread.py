import csv
import io
import json
from contextlib import chdir
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from propagule import spread
from propagule.cli import main
from propagule.commands.spread.saved import sites_table
from propagule.spread.landscape import make_landscape
from propagule.spread.places import Places
from propagule.text import percent

MARKUP = "<img src=x onerror=fail()>"
FILE = "spread/summary.json"
PLACES = {
    "kilometres": ("x_km,y_km", lambda x, y: f"{500 + 40 * x},{5000 + 40 * y}"),
    "degrees across 180": ("longitude,latitude", lambda x, y: f"{(179.1 + 0.4 * x + 180) % 360 - 180},{-17 + 0.4 * y}"),
}


def simulated(root, places="kilometres"):
    """A square of 5 by 5 sites, with the entry at its middle."""
    axes, at = PLACES[places]
    sites = [f"{i:03},{MARKUP}{i},{100 + i},{at(i % 5, i // 5)}" for i in range(25)]
    (root / "sites.csv").write_text("\n".join([f"site_id,name,area,{axes}", *sites]))
    (root / "origins.csv").write_text(f"origin_id,boats,{axes}\na,50,{at(0.5, 0.5)}\nb,80,{at(3.5, 2.5)}\n")
    command = "spread simulate --sites sites.csv --size area --origins origins.csv --travellers boats --entry 012"
    with chdir(root):
        assert (
            main(f"{command} --start 2030 --to 2034 --new-sites 1,2 --draws 100 --out spread --no-report".split()) == 0
        )
    with (root / "spread" / "forecast.csv").open(encoding="utf-8-sig") as file:
        return {(row["site_id"], row["year"]): percent(float(row["p_invaded"])) for row in csv.DictReader(file)}


def screen(page):
    expect(page.locator("#map")).to_have_attribute("aria-busy", "false")
    return page.locator("#map").screenshot(animations="disabled")


@pytest.mark.parametrize("places", PLACES)
def test_view_a_forecast_year_by_year(page, server, places):
    chances = simulated(server.workspace.root, places)
    page.goto(f"/maps?file={FILE}")
    expect(page.get_by_role("heading", level=1)).to_contain_text("from assumptions")
    last = screen(page)
    page.get_by_label("Year").press("Home")
    expect(page.locator("#year-shown")).to_have_text("2030")
    assert screen(page) != last
    page.locator("#map").click()
    expect(page.locator("#place h2")).to_have_text(f"Site 012: {MARKUP}12")

    page.get_by_label("Site id or name").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#site-error")).to_contain_text('No single site has the id or name "7"')
    page.get_by_label("Site id or name").fill("007")
    page.keyboard.press("Enter")
    expect(page.locator("#place h2")).to_contain_text("Site 007")
    page.get_by_label("Year").press("ArrowRight")
    expect(page.locator("#place .marked")).to_have_text(f"2031{chances['007', '2031']}")


def test_found_and_unknown_sites_and_overlaps(client, server):
    simulated(root := server.workspace.root)
    sites = "site_id,x_km,y_km,size,first_detected,p_invaded_now\n"
    sites += "found,0,0,1,2020,1\nblank,256,-256,1,,0\nhigh,100,-100,1,,0\nlow,100,-100,1,,0\n"
    (root / "spread" / "sites.csv").write_text(sites)
    (root / "spread" / "forecast.csv").write_text("site_id,year,p_invaded\nfound,2030,1\nhigh,2030,0.8\nlow,2030,0\n")
    page = client.get("/maps", params={"file": FILE}).text
    shown = json.loads(page.partition('id="atlas">')[2].partition("</script>")[0])
    colours = {label: tuple(bytes.fromhex(colour[1:])) for label, colour in shown["maps"][0]["views"][0]["keys"]}
    choice = {"file": FILE, "map": 0, "view": 0, "year": 2030}
    tile = Image.open(io.BytesIO(client.get("/api/maps/tile", params=choice | {"z": 0, "x": 0, "y": 0}).content))
    assert tile.getpixel((0, 0))[:3] == colours["already found"]
    assert tile.getpixel((100, 100))[:3] == colours["75% or more"]
    assert tile.getpixel((255, 255))[:3] == (0xDD, 0xE3, 0xE9)
    assert tile.getpixel((50, 200))[3] == 0

    def place(at, **more):
        return client.get("/api/maps/place", params=choice | {"x": at, "y": at, "within": 3} | more).json()

    assert place(256)["sections"]["Chances by the end of 2030"][0]["text"] == "unknown"
    assert place(100, site="low")["notes"] == ["Also at this position: high."]
    assert place(50)["title"] == "No site here"


def test_switch_scenarios_on_a_phone(page, server):
    simulated(root := server.workspace.root)
    (root / "actions.csv").write_text(f"scenario,action,effect,where,cost\n{MARKUP},containment,1,012,5\n")
    with chdir(root):
        command = "spread scenarios spread actions.csv --loss 10 --years 3 --draws 40 --out compared --no-report"
        assert main(command.split()) == 0
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/maps")
    page.get_by_role("link", name="compared").click()
    before = screen(page)
    page.get_by_label("Scenario").select_option(MARKUP)
    assert screen(page) != before
    page.locator("#view").select_option(index=1)
    expect(page.locator("#legend-title")).to_contain_text("Change from")
    page.get_by_label("Site id or name").fill("007")
    page.keyboard.press("Enter")
    with (root / "compared" / "forecasts.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if (row["site_id"], row["year"]) == ("007", "2033")]
    shown = page.get_by_role("table", name="in each scenario").get_by_role("row")
    expect(shown).to_have_text([row["scenario"] + percent(float(row["p_invaded"])) for row in rows])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_site_shows_the_covariates_that_the_model_read(client, server):
    simulated(root := server.workspace.root)
    places = {"origin_ids": ["town"], "origin_xy": [[5, 5]], "travellers": [1]}
    covariates = {"calcium": [10, 30, np.nan]}
    landscape = make_landscape("abc", [[0, 0], [1, 0], [2, 0]], [1, 1, 1], covariates=covariates, **places)
    source = replace(spread.load(root / "spread"), landscape=landscape, p_invaded=np.zeros(3))
    sites_table(source, Places()).write_csv(root / "spread" / "sites.csv")
    (root / "spread" / "forecast.csv").write_text("site_id,year,p_invaded\na,2030,1\n")
    asked = {"file": FILE, "map": 0, "view": 0, "year": 2030, "x": 0, "y": 0, "within": 1}
    rows = [
        client.get("/api/maps/place", params=asked | {"site": site}).json()["sections"][
            "Conditions, against the mean of all sites"
        ][0]
        for site in "abc"
    ]
    assert {row["label"] for row in rows} == {"calcium"}
    assert [row["text"] for row in rows] == ["1 SD below", "1 SD above", "not known, or at the mean"]
