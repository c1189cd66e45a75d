import os
import shutil
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from propagule.web.server import Server

# Only a failing test waits this long.
PATIENCE_MS = 180_000
expect.set_options(timeout=PATIENCE_MS)
# Blocking a page's requests does not stop the browser's own. With these it can look up no name and use no proxy.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def _until(condition):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@pytest.fixture
def until():
    """Wait until a function returns something true, and return that."""
    return _until


@contextmanager
def _serving(folder, **options):
    server = Server(folder, **options)
    server.workspace = server.app.state.workspace
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


@pytest.fixture
def serving():
    """A context manager that serves a folder, for tests that restart the server or set its limits."""
    return _serving


@pytest.fixture
def server(tmp_path):
    """A workbench on an empty folder, with `origin`, `address` and `workspace`."""
    with _serving(tmp_path / "workbench") as server:
        yield server


@pytest.fixture
def client(server):
    """An HTTP client that holds the token, and asks as the workbench's own pages do."""
    with httpx.Client(
        base_url=server.origin, headers={"Origin": server.origin}, trust_env=False, timeout=PATIENCE_MS / 1000
    ) as client:
        client.get(server.address)
        yield client


# Playwright runs an event loop in this thread, which must be gone before other tests start theirs.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        stop = pytest.fail if os.environ.get("PROPAGULE_REQUIRE_SHARED") else pytest.skip
        stop("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser, server):
    """A page that holds the token. An outside request, a script error or a breach of the policy fails the test."""
    context = browser.new_context(base_url=server.origin, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    faults = []

    def block(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    context.route(lambda url: not url.startswith((f"{server.origin}/", "file:")), block)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page = context.new_page()
    page.goto(server.address)
    yield page
    context.close()
    assert not faults


@pytest.fixture
def finish(client):
    """Run a command as a form would, and return the news of how it ended."""

    def finish(command, **settings):
        started = client.post("/api/runs", json={"command": command, "settings": settings}).json()
        if "id" not in started:
            return {"status": "refused", **started}
        address = f"/api/runs/{started['id']}"
        _until(lambda: client.get(address).json()["status"] != "running")
        return client.get(address).json() | started

    return finish
