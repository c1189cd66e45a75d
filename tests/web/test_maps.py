import csv
import io
import json
import shutil
from contextlib import chdir

import numpy as np
import pytest
import rasterio
from PIL import Image
from playwright.sync_api import expect

from propagule.cli import main
from propagule.files.rasters import Raster
from propagule.files.vectors import read_features
from propagule.report.palette import class_colours
from propagule.text import percent
from propagule.web.maps.surfaces import Frame

MARKUP = "<img src=x onerror=fail()>"
NETWORK = f"""
[nodes.Rain]
states = ["dry", "wet"]
intervals = [0, 50, inf]
table = [0.5, 0.5]

[nodes.Host]
states = ["absent", "present"]
table = [0.5, 0.5]

[nodes.Risk]
states = ["low", "{MARKUP}"]
parents = ["Rain", "Host"]
table.dry = {{ absent = [1, 0], present = [0.8, 0.2] }}
table.wet = {{ absent = [0.6, 0.4], present = [0.1, 0.9] }}
"""
LOW, HIGH = (tuple(bytes.fromhex(colour[1:])) for colour in class_colours(["low", MARKUP]))
UNKNOWN = {(0xDD, 0xE3, 0xE9), (0xDD - 24, 0xE3 - 24, 0xE9 - 24)}
RESULT = "map/summary.json"


def applied(root, *arguments):
    (root / "net.toml").write_text(NETWORK)
    scenario = ["--constant", "Host=present", "--scenario", "bare=Host:absent"]
    with chdir(root):
        command = ["riskmap", "apply", "net.toml", "--target", "Risk", "--out", "map", "--no-report"]
        assert main([*command, *scenario, *arguments]) == 0


def grid_result(root, side=8):
    """Dry in the west, wet in the east, and no data in the north-west quarter."""
    rain = np.full((side, side), 20, dtype="float32")
    rain[:, side // 2 :], rain[: side // 2, : side // 2] = 80, -9999
    place = {"crs": "EPSG:32750", "transform": rasterio.Affine(100, 0, 400_000, 0, -100, 6_500_000)}
    with rasterio.open(root / "rain.tif", "w", "GTiff", side, side, 1, dtype="float32", nodata=-9999, **place) as file:
        file.write(rain, 1)
    applied(root, "--layer", "Rain=rain.tif")


def tile(client, z=0, x=0, y=0, **choice):
    answer = client.get("/api/maps/tile", params={"file": RESULT, "map": 0, "view": 0, "z": z, "x": x, "y": y} | choice)
    return Image.open(io.BytesIO(answer.raise_for_status().content))


def place(client, x, y, file=RESULT, **choice):
    query = {"file": file, "map": 0, "view": 0, "x": x, "y": y, "within": 1} | choice
    found = client.get("/api/maps/place", params=query).raise_for_status().json()
    sections = {title: {row["label"]: row["text"] for row in rows} for title, rows in found["sections"].items()}
    return found | sections


def click_map(page, across, down):
    box = page.locator("#map").bounding_box()
    page.locator("#map").click(position={"x": box["width"] / 2 + across, "y": box["height"] / 2 + down})


def colour_on_screen(page, across, down):
    expect(page.locator("#map")).to_have_attribute("aria-busy", "false")
    picture = Image.open(io.BytesIO(page.locator("#map").screenshot(animations="disabled")))
    return picture.getpixel((picture.width // 2 + across, picture.height // 2 + down))[:3]


def test_view_a_risk_map(page, server):
    grid_result(server.workspace.root)
    page.goto("/maps")
    page.get_by_role("link", name="map", exact=True).click()
    expect(page.locator("#legend li")).to_have_text(["low", MARKUP, "unknown, or outside the study area"])
    assert colour_on_screen(page, 100, 100) == HIGH
    assert colour_on_screen(page, -100, 100) == LOW
    click_map(page, 100, 100)
    expect(page.locator("#place tr")).to_have_text(
        ["low10%", f"{MARKUP}90%", "Rainwet (80)", "Hostpresent (set everywhere)"]
    )

    page.get_by_label("Scenario").select_option("bare")
    expect(page.locator("#place tr").nth(1)).to_have_text(f"{MARKUP}40%")
    assert colour_on_screen(page, 100, -100) == LOW
    page.locator("#view").select_option("Change in low, in percentage points")
    expect(page.locator("#legend")).to_contain_text("up 20 or more")

    click_map(page, -100, -100)
    expect(page.locator("#place")).to_contain_text("unknown (no data)")
    expect(page.locator("#map-error")).to_be_hidden()


def test_pan_zoom_and_pick_by_keyboard_on_a_phone(page, server):
    grid_result(server.workspace.root)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/maps?file={RESULT}")
    page.locator("#map").focus()
    scale = page.locator(".leaflet-control-scale-line")
    before = scale.inner_text()
    page.keyboard.press("+")
    expect(scale).not_to_have_text(before)
    expect(page.locator(".leaflet-zoom-anim")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    expect(page.locator(".leaflet-pan-anim")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.locator("#place")).to_contain_text("wet (80)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("side", [2, 1500])
def test_tiles_show_the_cells_at_any_zoom(client, server, side):
    grid_result(server.workspace.root, side)
    whole = tile(client)
    assert {whole.getpixel((x, 60))[:3] for x in range(120)} == UNKNOWN
    assert [whole.getpixel(at)[:3] for at in [(125, 200), (130, 200), (130, 10)]] == [LOW, HIGH, HIGH]
    assert tile(client, 6, 31, 40).getcolors() == [(256**2, (*LOW, 255))]
    assert tile(client, 0, 3, -1).getcolors() == [(256**2, (0, 0, 0, 0))]


def test_evidence_from_a_changed_layer_is_withheld(client, server):
    grid_result(root := server.workspace.root)
    with rasterio.open(root / "rain.tif", "r+") as file:
        file.write(np.zeros((8, 8), dtype="float32"), 1)
    found = place(client, 200, 200)
    assert found["Probabilities of Risk"]["low"] == "10%"
    assert "Rain" not in found["Evidence"]
    assert "rain.tif has changed" in found["notes"][0]


def test_polygons_across_the_180th_meridian(client, server):
    def square(west, rain):
        ring = [[west, -1], [west + 1, -1], [west + 1, 0], [west, 0], [west, -1]]
        return {"type": "Feature", "properties": {"Rain": rain}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    squares = {"type": "FeatureCollection", "features": [square(178, None), square(179, 20), square(-180, 80)]}
    (server.workspace.root / "farms.geojson").write_text(json.dumps(squares))
    applied(server.workspace.root, "--polygons", "farms.geojson")
    unknown, dry, wet = (tile(client).getpixel((x, 40))[:3] for x in (40, 128, 210))
    assert (unknown in UNKNOWN, dry, wet) == (True, LOW, HIGH)
    assert place(client, 210, 40)["Its columns"] == {"Rain": "80"}
    assert place(client, 210, 40, map=1)["In the baseline"][MARKUP] == "90%"
    assert set(place(client, 40, 40)["Probabilities of Risk"].values()) == {"unknown"}
    assert all(tile(client, map=1, view=view).size == (256, 256) for view in range(6))


def test_each_towns_cell_agrees_with_the_table_of_places(client, server, tmp_path, demo_data):
    """Seasons, a replaced layer, a refitted niche and a constant, with a map file that has moved."""
    root = server.workspace.root
    shutil.copytree(demo_data, tmp_path, dirs_exist_ok=True)
    assert (
        main(["riskmap", "run", str(tmp_path / "simulated_map.toml"), "--out", str(root / "map"), "--no-report"]) == 0
    )
    shutil.move(tmp_path / "simulated_map.toml", root)
    names = list(json.loads((root / RESULT).read_text())["maps"])
    with Raster(root / "map" / f"{names[0]}.tif") as raster:
        grid = raster.grid
    towns = read_features(tmp_path / "simulated_towns.csv")
    points = Frame.of_grid(grid).to_page(np.column_stack(towns.points(grid.crs)))
    with (root / "map" / "places.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["map"], row["place"]): row for row in csv.DictReader(file)}
    for index, name in enumerate(names):
        for town, point in list(zip(towns.column("name"), points, strict=True))[:3]:
            found, row = place(client, *point, map=index), rows[name, town]
            assert {node: text.split()[0] for node, text in found["Evidence"].items()} == dict(list(row.items())[7:])
            assert found["Probabilities of Risk"]["high"] == percent(float(row["P(Risk=high)"]))


def test_results_that_cannot_be_shown(client, server):
    grid_result(root := server.workspace.root)
    assert (
        client.get("/api/maps/tile", params={"file": RESULT, "map": 9, "view": 0, "z": 0, "x": 0, "y": 0}).status_code
        == 400
    )
    summary = json.loads((root / RESULT).read_text())
    for change, message in [({"format_version": 2}, "newer release"), ({"command": "rank list"}, "no maps")]:
        (root / RESULT).write_text(json.dumps(summary | change))
        assert message in client.get("/maps", params={"file": RESULT}).text
    (root / RESULT).write_text(json.dumps(summary))
    (root / "map" / "Risk.tif").rename(outside := root.parent / "Risk.tif")
    (root / "map" / "Risk.tif").symlink_to(outside)
    assert "is not in the workbench" in client.get("/maps", params={"file": RESULT}).text
