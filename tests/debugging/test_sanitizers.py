"""A program under a sanitizer, with the library as it is shipped."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import ROOT, run

SOURCE = Path(__file__).with_name("sanitized.c")
TESTS = re.findall(r"TEST\((\w+)\)", SOURCE.read_text())
CORRECT = [name for name in TESTS if not name.startswith("wrong_")]


@pytest.fixture(scope="module", params=["cc", "clang"])
def programs(request, library_path, tmp_path_factory):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    options = [
        "-g",
        "-pthread",
        f"-I{ROOT}/include",
        f"-I{ROOT}/c_tests",
        library_path,
        f"-Wl,-rpath,{library_path.parent}",
    ]
    programs = {sanitizer: tmp_path_factory.mktemp(sanitizer) / "a" for sanitizer in ("thread", "address")}
    for sanitizer, program in programs.items():
        run(request.param, SOURCE, "-o", program, f"-fsanitize={sanitizer}", *options)
    return programs


def report(program, test):
    return subprocess.run([program, test], capture_output=True, text=True, check=False).stderr


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
@pytest.mark.parametrize("test", CORRECT)
def test_a_correct_program_is_clean(programs, sanitizer, test):
    run(programs[sanitizer], test)


def test_the_observers_add_no_report(programs, tmp_path):
    env = {"MXBRIDGE_TRACE": tmp_path / "trace.json", "MXBRIDGE_REPORT_LEAKS": 1, "MXBRIDGE_SLOW_WAIT_MS": 5}
    for test in CORRECT:
        run(programs["thread"], test, env=env)


@pytest.mark.parametrize("test", [name for name in TESTS if name.startswith("wrong_race")])
def test_a_real_race_is_reported(programs, test):
    assert re.search(rf"(?s)ThreadSanitizer: data race.*#0 {test} ", report(programs["thread"], test))


@pytest.mark.parametrize("test", [name for name in TESTS if name.startswith("wrong_use")])
def test_a_bad_access_to_an_array_is_caught(programs, test):
    fault = "heap-use-after-free" if "free" in test else "(use-after-poison|heap-buffer-overflow)"
    assert re.search(f"AddressSanitizer: {fault}", report(programs["address"], test))
