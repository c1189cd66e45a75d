"""The manual's examples run, and its links, options and paths exist.

Each page's fenced blocks are taken in order, in a scratch folder that holds a copy of `demo/`:

- `sh`: each line is a `propagule` command, which must succeed. NOT_RUN lists the exceptions.
- `python`: run, with the names that the page's earlier blocks made.
- `text output`: each line was printed by the block before.
- `LANGUAGE file=NAME`: written to that file. `LANGUAGE append=NAME` adds to it.
- `toml`, `csv`, `json` and `text` alone show a fragment or a formula.
"""

import re
import runpy
import shlex
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from propagule.cli import main

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())

# What installs, starts a server or needs outside data, and what covers it instead.
NOT_RUN = {
    r"(git clone|pip install|make) ": ".ci/run",
    r"propagule serve\b": "tests/web/test_serve.py",
    r"dask |propagule .* --scheduler ": "tests/test_cluster.py",
    r"propagule riskmap run examples/dengue/": "tests/reference/test_riskmap_layers.py",
    r"python -m benchmarks\b": "benchmarks/__main__.py",
}


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page, kind):
    return [span for token in tokens(page) for span in token.children or () if span.type == kind]


def links(page):
    """The file and the anchor of each link or picture within the project."""
    found = [span.attrs["href"] for span in spans(page, "link_open")]
    found += [span.attrs["src"] for span in spans(page, "image")]
    parts = (link.partition("#") for link in found if not re.match("https?:", link))
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in parts]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = (tokens(page)[i + 1].content for i, token in enumerate(tokens(page)) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer)
        if words and not any(re.match(pattern, line) for pattern in NOT_RUN):
            assert words[0] == "propagule", f"neither run nor in NOT_RUN: {line}"
            assert words == shlex.split(line, comments=True), f"a shell would need more quotes: {line}"
            assert main(words[1:]) == 0, line


@each_page
def test_examples_run(page, demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    demo.copy_to(tmp_path)
    names = {}
    for block in (token for token in tokens(page) if token.type in ("fence", "code_block")):
        match re.split("[ =]", block.info):
            case ["sh"]:
                capsys.readouterr()
                run_commands(block.content)
            case ["python"]:
                capsys.readouterr()
                # The blank lines make a traceback show the page's own line.
                exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)
            case ["text", "output"]:
                printed = " ".join(capsys.readouterr().out.split())
                for line in block.content.splitlines():
                    assert " ".join(line.split()) in printed, printed
            case [_, "file" | "append" as how, name]:
                with Path(name).open("w" if how == "file" else "a", encoding="utf-8") as file:
                    file.write(block.content)
            case other:
                assert other in (["toml"], ["csv"], ["json"], ["text"]), f"line {block.map[0] + 1}: an unknown block"


def test_what_is_not_run_is_covered_elsewhere():
    assert [name for name in NOT_RUN.values() if not (ROOT / name).exists()] == []


@each_page
def test_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(DOCS) - {file for file, _ in links(index)} == {index}


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_the_options_and_tests_that_a_page_names_exist(page):
    code = " ".join(span.content for span in spans(page, "code_inline"))
    option = r"(?<![\w-])--(?:no-)?([a-z][a-z0-9-]*)"
    known = re.findall(option, (ROOT / "docs/commands.md").read_text(encoding="utf-8"))
    assert set(re.findall(option, code)) - set(known) == set()
    paths = re.findall(r"\b(?:tests|benchmarks|examples)/[\w./-]*", code)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_source_names_exist():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("examples/*/*.toml")]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text(encoding="utf-8"))}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_command_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_commands.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == page, "run `make reference`"
