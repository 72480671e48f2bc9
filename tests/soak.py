"""The long runs behind docs/guarantees.md. Usage: python3 -m tests.soak [faults|power|fuzz|address|thread]..."""

import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SANITIZERS = {"address": "address,undefined,fuzzer-no-link", "thread": "thread"}
# Debian's libraries are not instrumented, so what happens inside them cannot be judged.
OPTIONS = {
    "ASAN_OPTIONS": "detect_container_overflow=0:detect_leaks=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": f"ignore_noninstrumented_modules=1:report_thread_leaks=0:exitcode=0:suppressions={ROOT}/tests/tsan.supp",
}


def run(*command, **environment):
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode == 0


def pytest(*words, **environment):
    return run(sys.executable, "-m", "pytest", *words, **environment)


def build(kind):
    folder = ROOT / "build" / kind
    settings = [f"-DDBE_SANITIZE={SANITIZERS[kind]}", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_UNITY_BUILD=ON"]
    assert run("cmake", "-S", ".", "-B", folder, "-G", "Ninja", "--log-level=ERROR", *settings)
    assert run("ninja", "--quiet", "-C", folder, "-j", str(os.cpu_count()))
    return folder / "bin"


def faults():
    seed = os.environ.get("SEED", str(random.randrange(10**6)))
    return pytest(
        "-s", "--timeout=0", "tests/faults", "-k", "through_faults", FAULTS=os.environ.get("FAULTS", "1000"), SEED=seed
    )


def power():
    return run("build/bin/unit_tests", "--gtest_brief=1", "--gtest_filter=PowerLoss.*", POWER_LOSS_MIXES="30")


def fuzz():
    programs, passed = build("address"), True
    for seeds in sorted((ROOT / "tests/fuzz/seeds").glob(os.environ.get("FUZZ", "*") + ".txt")):
        corpus = ROOT / "build/corpus" / seeds.stem
        corpus.mkdir(parents=True, exist_ok=True)
        for number, line in enumerate(seeds.read_bytes().splitlines()):
            (corpus / f"seed{number}").write_bytes(line.decode("unicode_escape").encode("latin1"))
        flags = [
            f"-max_total_time={os.environ.get('FUZZ_SECONDS', 60)}",
            "-timeout=20",
            "-close_fd_mask=3",
            f"-artifact_prefix={corpus}-",
        ]
        with tempfile.TemporaryDirectory() as folder:
            result = subprocess.run(
                [programs / f"fuzz_{seeds.stem}", corpus, *flags],
                cwd=folder,
                env=os.environ | OPTIONS,
                capture_output=True,
                errors="replace",
            )
        done = re.search(r"Done (\d+) runs", result.stderr)
        print(f"{seeds.stem}: {done[1]} inputs" if done else result.stderr[-5000:], flush=True)
        passed &= result.returncode == 0
    return passed


def sanitized(kind):
    """Reports go to files, since a director would quietly restart a child that made one."""
    programs = build(kind)
    reports = programs.parent / "reports"
    reports.mkdir(exist_ok=True)
    for old in reports.iterdir():
        old.unlink()
    options = {name: f"{value}:log_path={reports}/report" for name, value in OPTIONS.items()}
    passed = run(programs / "unit_tests", "--gtest_brief=1", POWER_LOSS_MIXES="0", **options)
    passed &= pytest(
        "--numprocesses=3", "--tb=line", "--show-capture=no", DBE_BIN=str(programs), SANITIZED=kind, **options
    )
    print(f"{kind}: {len(list(reports.iterdir()))} processes left reports in {reports}")
    return passed and not any(reports.iterdir())


PARTS = {
    "faults": faults,
    "power": power,
    "fuzz": fuzz,
    "address": lambda: sanitized("address"),
    "thread": lambda: sanitized("thread"),
}

if __name__ == "__main__":
    # Instrumented calls take many times the stack.
    resource.setrlimit(resource.RLIMIT_STACK, (128 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    failed = [name for name in sys.argv[1:] or PARTS if not PARTS[name]()]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
