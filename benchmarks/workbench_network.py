"""The live network in a browser: from a click on a state until the frame that shows the new beliefs."""

import shutil
import statistics
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyagrum
from playwright.sync_api import sync_playwright

from benchmarks.harness import SHARED, at_most
from propagule import network
from propagule.web.server import Server
from tests.web.conftest import OFFLINE

ALARM = SHARED / "network" / "files" / "alarm.bif"
CASES, FINDINGS = 5, 6
CLICK = """async ([node, state]) => {
  const settled = (id) => new Promise((done) => {
    const part = document.getElementById(id);
    new MutationObserver(() => part.ariaBusy === "false" && requestAnimationFrame(() => done(performance.now())))
      .observe(part, { attributeFilter: ["aria-busy"] });
  });
  const ends = Promise.all([settled("stage"), settled("sensitivity")]);
  const start = performance.now();
  document.querySelectorAll(".node")[node].querySelectorAll(".state")[state].click();
  return (await ends).map((end) => end - start);
}"""
BARS = "bars => bars.map((bar) => new DOMMatrix(bar.style.transform).a)"
READY = "#stage[aria-busy=false] >> nth=0", "#sensitivity[aria-busy=false]"


def peers_beliefs(net, findings):
    engine = pyagrum.LazyPropagation(pyagrum.loadBN(str(ALARM)))
    engine.setEvidence(findings)
    return np.concatenate([engine.posterior(node.name).toarray() for node in net])


def clicks(page, net):
    """Milliseconds to the bars and to the sensitivity, for findings from sampled cases."""
    rng, names = np.random.default_rng(0), list(net.nodes)
    for case in network.sample_cases(net, CASES, seed=0).to_dicts():
        page.goto("/network?file=alarm.bif")
        for part in READY:
            page.wait_for_selector(part)
        findings = {name: case[name] for name in rng.choice(names, FINDINGS, replace=False).tolist()}
        for name, state in findings.items():
            yield page.evaluate(CLICK, [names.index(name), net.states(name).index(state)])
        # The browser keeps six digits of a bar's length.
        np.testing.assert_allclose(page.locator(".length").evaluate_all(BARS), peers_beliefs(net, findings), atol=1e-5)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        shutil.copy(ALARM, folder)
        server = Server(Path(folder))
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
            page = browser.new_page(base_url=server.origin)
            page.goto(server.address)
            bars, ranking = zip(*clicks(page, network.read(ALARM)), strict=True)
        finally:
            server.stop()
            thread.join()
    at_most(f"alarm, click to belief bars, median of {len(bars)}", statistics.median(bars), "ms", target=100)
    at_most("alarm, click to belief bars, slowest", max(bars), "ms", target=100)
    print(f"alarm, click to sensitivity, median: {statistics.median(ranking):.0f} ms. The bars agree with pyAgrum.")


if __name__ == "__main__":
    main()
