"""A Windows of its own, under Wine."""

import os
import subprocess

from tests.support.site import ROOT, Site

WINDOWS_BIN = ROOT / "build" / "windows" / "bin"


class Wine:
    def __init__(self, prefix):
        self.drive = prefix / "drive_c"
        self.events = prefix.with_suffix(".events")
        self.env = {
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
            "DISPLAY": "",
            "LC_ALL": "C.UTF-8",
        }
        prefix.mkdir()
        self.boot()

    def boot(self):
        """Services are children of this first program. Wine prints their event log, and stores none."""
        env = os.environ | self.env | {"WINEDEBUG": "-all,+eventlog"}
        with self.events.open("a") as events:
            subprocess.run(["wineserver", "--persistent"], env=env, stdout=events, stderr=events, check=True)
            subprocess.run(["wineboot"], env=env, stdout=events, stderr=events, check=True)

    def attempt(self, *words):
        return subprocess.run(["wine", *words], env=os.environ | self.env, capture_output=True, text=True, timeout=170)

    def run(self, *words):
        result = self.attempt(*words)
        assert result.returncode == 0, f"{words} exited with {result.returncode}: {result.stdout}{result.stderr}"
        return result.stdout

    def close(self):
        """Ends the programs of this prefix alone, as a power cut would."""
        for order in ("--kill", "--wait"):
            subprocess.run(["wineserver", order], env=os.environ | self.env)


class WindowsSite(Site):
    def __init__(self, wine, folder, programs=WINDOWS_BIN):
        super().__init__(folder)
        self.env |= wine.env
        self.wine, self.programs = wine, programs

    def command(self, words):
        return ["wine", str(self.programs / f"{words[0]}.exe"), *map(str, words[1:])]
