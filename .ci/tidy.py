"""Runs clang-tidy on each source, or unit of several, whose result is not cached.

Usage: tidy.py PROGRAM BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@functools.cache
def includes(file: Path) -> frozenset[Path]:
    """The file and all of the project's files that it depends on."""
    found = {file}
    for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
        found |= set(ROOT.glob("proto/**/*.proto")) if name.endswith(".pb.h") else includes(ROOT / name)
    return frozenset(found)


def main() -> int:
    program, build, cache = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3])
    cache.mkdir(parents=True, exist_ok=True)
    setup = subprocess.check_output([program, "--version"]) + (ROOT / ".clang-tidy").read_bytes()

    def check(entry: dict[str, str]) -> bool:
        source = Path(entry["file"])
        inputs = [setup, entry["command"].replace(str(ROOT), "").encode()]
        inputs += [file.read_bytes() for file in sorted(includes(source))]
        passed = cache / hashlib.sha256(b"\0".join(inputs)).hexdigest()
        if not passed.exists():
            # The compile commands for Windows are GCC's.
            leniency = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-unused-command-line-argument"]
            result = subprocess.run(
                [program, "--quiet", "-p", build, *leniency, source], capture_output=True, text=True
            )
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
                return False
            passed.touch()
        return True

    entries = json.loads((build / "compile_commands.json").read_text())

    def is_wanted(file: Path) -> bool:
        return file.parent.name == "Unity" or (file.suffix == ".cc" and build not in file.parents)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, [entry for entry in entries if is_wanted(Path(entry["file"]))]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
