import re
import signal
import socket
import subprocess
import sys

import httpx
import psutil

from propagule.cli import main


def test_serve_prints_its_address_and_stops_cleanly(tmp_path, capsys):
    words = [sys.executable, "-m", "propagule", "serve", "--no-browser"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            (address,) = re.findall(r"http://127\.0\.0\.1:\d+/\?token=\S{32}", server.stdout.readline())
            form = address.replace("/?", "/commands/monitor/design?")
            assert "Monitor design" in httpx.get(form, follow_redirects=True, trust_env=False, timeout=180).text
            workers = [
                each for each in psutil.Process(server.pid).children() if "spawn_main" in " ".join(each.cmdline())
            ]
            assert main(["serve", str(tmp_path / "workbench"), "--no-browser"]) == 2
        finally:
            server.send_signal(signal.SIGINT)
        _, complaints = server.communicate(timeout=180)
    assert (server.returncode, complaints) == (0, "")
    assert [worker.is_running() for worker in workers] == [False]
    assert "already open" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "workbench").iterdir()] == ["runs"]


def test_a_busy_port_and_an_unusable_folder_are_explained(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(tmp_path), "--no-browser", "--port", str(taken.getsockname()[1])]) == 2
    (tmp_path / "file").touch()
    assert main(["serve", str(tmp_path / "file"), "--no-browser"]) == 2
    port, folder = capsys.readouterr().err.splitlines()
    assert "Leave it out to take a free one" in port
    assert "Name another folder" in folder
