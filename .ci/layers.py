"""Checks that each folder includes only from those before it, and that only platform/ names an operating system."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OF_A_SYSTEM = r"#include <(sys/|unistd|fcntl|windows|winsock|dirent|poll|signal)|\b(_WIN32|__linux__)\b"
PRIVATE_TO_PLATFORM = r'#include "platform/(native\.h|linux/|windows/)'


def main() -> int:
    folders = re.findall(r"(?m)^set\(folders (.*)\)", (ROOT / "CMakeLists.txt").read_text())[0].split()
    problems = []
    for rank, folder in enumerate(folders):
        for file in [*(ROOT / folder).rglob("*.cc"), *(ROOT / folder).rglob("*.h")]:
            for number, line in enumerate(file.read_text().splitlines(), 1):
                included = re.match(r'#include "(\w+)/', line)
                if (included and included[1] not in [*folders[: rank + 1], "dbenterprise"]) or (
                    folder != "platform" and re.search(f"{OF_A_SYSTEM}|{PRIVATE_TO_PLATFORM}", line)
                ):
                    problems.append(f"{file.relative_to(ROOT)}:{number}: not allowed in {folder}/: {line}")
    print(*problems, sep="\n", end="\n" if problems else "")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
