"""`./dev windows` runs the files of this folder, which are named so that `./dev test` leaves them out."""

from tests.support.site import ROOT


def test_the_platform_folder_passes_its_tests_on_windows(wine):
    program = max(ROOT.glob("build/windows*/bin/platform_tests.exe"), key=lambda file: file.stat().st_mtime)
    assert "[  PASSED  ]" in wine.run(program, "--gtest_brief=1")
