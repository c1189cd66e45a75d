"""Start the workbench on this computer's loopback address."""

from __future__ import annotations

import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import uvicorn

from propagule.errors import InputError
from propagule.files.output import locked
from propagule.web.app import create_app
from propagule.web.guards import MOST_UPLOAD_BYTES
from propagule.web.workspace import Workspace


class Server:
    """It listens from the moment that it is made, so its address can be opened at once."""

    def __init__(self, folder: Path, *, port: int = 0, most_upload_bytes: int = MOST_UPLOAD_BYTES) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "no such port"
            raise InputError(f"--port {port} cannot be used ({reason}). Leave it out to take a free one.") from None
        # Or else each small answer waits 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.origin = f"http://127.0.0.1:{port}"
        self.address = f"{self.origin}/?token={token}"
        self.app = create_app(folder, token=token, port=port, most_upload_bytes=most_upload_bytes)
        config = uvicorn.Config(
            self.app,
            log_level="warning",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until Ctrl+C, or until another thread calls `stop`."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def serve(folder: Path, *, port: int, browser: bool) -> None:
    with ExitStack() as stack:
        try:
            # A second workbench would take the first one's runs for interrupted, and clear them away.
            stack.enter_context(locked(Workspace(folder).root / ".lock"))
        except TimeoutError:
            raise InputError(f"A workbench is already open on {folder}. Use that one, or stop it first.") from None
        server = Server(folder, port=port)
        print(f"The workbench is at {server.address}")
        print(f"It keeps your files and results in {folder.resolve()}. Press Ctrl+C to stop it.", flush=True)
        if browser:
            door = stack.enter_context(redirect_file(folder, server.address))
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(door.as_uri(),), daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run()


@contextmanager
def redirect_file(folder: Path, address: str) -> Iterator[Path]:
    """A page that only this user can read, and that leads to `address`. Others can list a browser's arguments."""
    # Not among the temporary files, which a sandboxed browser cannot see.
    path = folder.resolve() / ".open.html"
    path.unlink(missing_ok=True)
    with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f'<!DOCTYPE html><meta http-equiv="refresh" content="0; url={address}">')
        file.write(f'<title>Propagule</title><a href="{address}">Open the workbench</a>')
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
