"""Every benchmark, or those named, each in a process of its own: ``python -m benchmarks [NAME ...]``."""

import subprocess
import sys
from pathlib import Path


def is_benchmark(script):
    return not script.name.startswith("_") and '__name__ == "__main__"' in script.read_text(encoding="utf-8")


scripts = filter(is_benchmark, sorted(Path(__file__).parent.glob("*.py")))
names = sys.argv[1:] or ["commands", *(script.stem for script in scripts)]
failed = []
for name in names:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"\nDid not finish: {', '.join(failed)}" if failed else 0)
