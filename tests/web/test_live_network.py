import pytest
from playwright.sync_api import expect

from propagule import network

MARKUP = "<img src=x onerror=fail()></script>"
ORCHARD = f"""
[nodes.Rain]
title = "{MARKUP}"
states = ["dry", "<b>wet</b>"]
table = [0.8, 0.2]

[nodes.Host]
states = ["absent", "present"]
table = [0.5, 0.5]

[nodes.Fly]
states = ["no", "yes"]
parents = ["Rain", "Host"]
table.dry = {{ absent = [1, 0], present = [0.8, 0.2] }}
table."<b>wet</b>" = {{ absent = [1, 0], present = [0.2, 0.8] }}

[nodes.Risk]
states = ["low", "high"]
parents = ["Host", "Fly"]
score.outcome = "high"
score.by_state.Fly = {{ no = 0, yes = 3 }}
vetoes = [{{ when = {{ Host = "absent" }}, then = "low" }}]
"""


@pytest.fixture
def orchard(server):
    (path := server.workspace.root / "orchard.toml").write_text(ORCHARD)
    return path


def state(page, node, index):
    return page.get_by_role("group", name=node, exact=True).locator(".state").nth(index)


def belief(page, node, index):
    return state(page, node, index).locator(".belief")


def edit(page, node):
    page.get_by_role("group", name=node, exact=True).locator(".title").click()


def saved_copy(page, server, name, ending):
    page.get_by_role("button", name="Save a copy").click()
    page.get_by_label("Name").fill(name)
    page.get_by_label("Format").select_option(ending)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("link", name="Download it")).to_be_visible()
    page.keyboard.press("Escape")
    return server.workspace.file(server.workspace.files(f"{name}.{ending}")[0])


@pytest.mark.parametrize("ending", ["dne", "xdsl"])
def test_findings_move_the_beliefs_and_the_sensitivity(page, orchard, tmp_path, ending):
    network.write(network.read(orchard), dropped := tmp_path / f"Obstgärten.{ending}")
    page.goto("/network")
    page.locator("input[type=file]").set_input_files(dropped)
    expect(belief(page, "Fly", 1)).to_have_text("16%")
    expect(page.locator(".node .title").first).to_have_text(MARKUP)
    expect(page.locator("#ranked tr").first).to_contain_text("Fly")
    state(page, "Fly", 1).click()
    # By Bayes' rule, 0.2 * 0.8 / (0.2 * 0.8 + 0.8 * 0.2).
    expect(belief(page, MARKUP, 1)).to_have_text("50%")
    expect(state(page, MARKUP, 1).locator(".length")).to_have_css("transform", "matrix(0.5, 0, 0, 1, 0, 0)")
    expect(page.locator("#remarks")).to_contain_text("16%")
    expect(page.locator("#sensitivity-notes")).to_contain_text("No further finding")
    state(page, "Fly", 1).click()
    expect(belief(page, MARKUP, 1)).to_have_text("20%")


def test_impossible_findings_are_explained_by_keyboard_on_a_phone(page, orchard):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/network?file=orchard.toml")
    state(page, MARKUP, 0).focus()
    for key in ["Enter", "Tab", "Tab", "Enter", "Tab", "Tab", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#refusal")).to_contain_text("Fly = yes is impossible together with Host = absent:")
    expect(belief(page, "Fly", 1)).to_have_text("0%")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.keyboard.press("Enter")
    expect(page.locator("#findings li")).to_have_text([f"{MARKUP} = dry×", "Fly = yes×"])
    expect(belief(page, "Host", 1)).to_have_text("100%")


def test_edit_a_table_and_save_a_copy(page, server, orchard):
    page.goto("/network?file=orchard.toml")
    edit(page, "Fly")
    page.get_by_label("dry, present, no").fill("")
    page.get_by_label("dry, absent, no").fill("70")
    page.keyboard.press("Enter")
    expect(page.locator("#editor tbody tr").nth(0)).to_contain_text("add up to 70")
    expect(page.locator("#editor tbody tr").nth(1)).to_contain_text("A blank is not a zero")
    for label, value in {"dry, absent, no": "100", "dry, present, no": "30", "dry, present, yes": "70"}.items():
        page.get_by_label(label).fill(value)
    page.keyboard.press("Enter")
    expect(belief(page, "Fly", 1)).to_have_text("36%")
    expect(page.locator("#unsaved")).to_be_visible()

    copy = saved_copy(page, server, "orchard", "toml")
    assert copy != orchard
    assert orchard.read_text() == ORCHARD
    for saved in (copy, saved_copy(page, server, "other", "dne")):
        assert network.read(saved).query("Fly")["Fly"]["yes"] == pytest.approx(0.36)
    page.get_by_role("button", name="Undo last edit").click()
    expect(belief(page, "Fly", 1)).to_have_text("16%")


def test_edit_scores(page, server, orchard):
    page.goto("/network?file=orchard.toml")
    edit(page, "Risk")
    expect(page.get_by_label("Fly, yes, Score")).to_have_value("3")
    page.get_by_label("Fly, yes, Score").fill("-3")
    page.get_by_role("button", name="Apply").click()
    # High only where the host is present and there is no fly: 0.5 - 0.16.
    expect(belief(page, "Risk", 1)).to_have_text("34%")
    assert "by_state.Fly.yes = -3" in saved_copy(page, server, "scored", "toml").read_text()


def test_an_edit_that_rules_out_a_finding_removes_it(page, orchard):
    page.goto("/network?file=orchard.toml")
    state(page, "Host", 1).click()
    edit(page, "Host")
    page.get_by_label("absent", exact=True).fill("100")
    page.get_by_label("present", exact=True).fill("0")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("Host = present is impossible:")
    expect(belief(page, "Host", 0)).to_have_text("100%")


def test_files_that_cannot_be_opened(client, server, orchard):
    (server.workspace.root / "cut.dne").write_text("bnet Cut { node A {")
    (server.workspace.root / "study.toml").write_text("title = 'no network'")
    page = client.get("/network", params={"file": "cut.dne"})
    assert page.status_code == 400
    assert "cut.dne" in page.text.partition('class="problem"')[2].partition("</p>")[0]
    assert "orchard.toml" in page.text
    assert "study.toml" not in page.text
    (server.workspace.root.parent / "outside.toml").write_text(ORCHARD)
    assert client.post("/api/network/beliefs", json={"file": "../outside.toml"}).status_code == 400


def test_open_decisions_follow_the_best_policy(client, server):
    decision = """
    nodes.Spray = { kind = "decision", states = ["no", "yes"], parents = ["Fly"] }
    nodes.Fly = { states = ["no", "yes"], table = [0.7, 0.3] }
    nodes.Residue = { states = ["no", "yes"], parents = ["Spray"], table = { no = [1, 0], yes = [0.5, 0.5] } }
    [nodes.Profit]
    kind = "utility"
    parents = ["Spray", "Fly"]
    table = { no = { no = 100, yes = 0 }, yes = { no = 80, yes = 70 } }
    """
    (server.workspace.root / "spray.toml").write_text(decision)
    found = client.post("/api/network/beliefs", json={"file": "spray.toml"}).json()
    assert (found["percents"][2], found["figures"][3]) == (["85%", "15%"], "expected 91")
    asked = {"file": "spray.toml", "target": "Residue", "state": "yes"}
    (row,) = client.post("/api/network/sensitivity", json=asked).json()["rows"]
    assert (row["node"], row["range"]) == ("Fly", "0% to 50%")


def test_a_toml_copy_keeps_the_comments_with_their_nodes(client, server, orchard):
    text = ORCHARD.replace("[nodes.Fly]", "# From the 2019 trial\n[nodes.Fly]\ncomment = '''\n# not one'''")
    orchard.write_text("# Draft\n" + text.replace("[0.5, 0.5]", "[0.5, 0.5]  # a guess"), newline="\r\n")
    asked = {
        "file": "orchard.toml",
        "name": "copy",
        "format": "toml",
        "edits": [{"node": "Host", "rows": [[0, [1, 0]]]}],
    }
    copies = []
    for _ in range(2):
        asked["file"] = client.post("/api/network/copy", json=asked).json()["file"]
        copies.append(server.workspace.file(asked["file"]).read_text())
    for kept in ("# Draft\n\n", "# table: a guess\n[nodes.Host]", "# From the 2019 trial\n[nodes.Fly]", "# not one"):
        assert copies[0].count(kept) == 1
    assert copies[1] == copies[0]
