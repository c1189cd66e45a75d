"""Install Propagule as a stranger would, and check that `demo` and `serve` work from a read-only install.

    python .ci/check_install.py                      builds a wheel from this checkout
    python .ci/check_install.py git+file:///CLONE    or takes whatever pip can install

The new environment is made with the Python that runs this script, outside the checkout. It needs Linux.
"""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
import venv
from pathlib import Path
from urllib.parse import urljoin

CHECKOUT = Path(__file__).resolve().parents[1]
# Root ignores file modes unless it gives up that power.
OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def install(source, place):
    venv.create(place, with_pip=True)
    pip = [place / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source is None:
        run(*pip, "wheel", "--no-deps", "--wheel-dir", place / "dist", CHECKOUT)
        (source,) = place.glob("dist/*.whl")
    run(*pip, "install", source)


def check_demo(propagule, **options):
    run(*propagule, "demo", stdout=subprocess.DEVNULL, **options)
    assert list(options["cwd"].glob("demo/results/*.html")), "the demo wrote no dossier"


def check_serve(propagule, **options):
    command = [*propagule, "serve", "workbench", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
            home = browser.open(address, timeout=60).read().decode()
            assets = re.findall(r'(?:href|src)="([^"]+\.(?:css|js))"', home)
            assert assets, "the home page has no style or script"
            for asset in assets:
                assert browser.open(urljoin(address, asset), timeout=60).read(), f"{asset} is empty"
        finally:
            server.terminate()


def main(source=None):
    with tempfile.TemporaryDirectory() as scratch:
        environment, home = Path(scratch, "environment"), Path(scratch, "home")
        home.mkdir()
        install(source, environment)
        run("chmod", "-R", "a-w", environment)
        assert subprocess.run([*OBEYING_MODES, "touch", environment / "probe"], capture_output=True).returncode
        propagule = [*OBEYING_MODES, environment / "bin/propagule"]
        options = {"cwd": home, "env": {"HOME": str(home), "PATH": os.defpath}}
        check_demo(propagule, **options)
        check_serve(propagule, **options)
    print(f"{source or 'The wheel'} installs and runs on Python {sys.version.split()[0]}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
