"""Each program in clients/compared/ gives the same results on our library as on the frontend's own."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = [
    f"{path.stem}.{name}"
    for path in sorted(Path(__file__).parent.glob("clients/compared/*.py"))
    for name in re.findall(r"^def ([a-z]\w*)", path.read_text(), re.MULTILINE)
]

# Sums may be taken in another order, and products fused.
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


@pytest.fixture(scope="session")
def recordings(stand_in, tmp_path_factory):
    def record(python):
        output = directory / python.__name__
        python("record.py", output)
        return pickle.loads(output.read_bytes())

    directory = tmp_path_factory.mktemp("recordings")
    with ThreadPoolExecutor() as pool:
        return list(pool.map(record, [stand_in.python, stand_in.bundled_python]))


def same(ours, theirs):
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if not isinstance(ours, np.ndarray):
        return ours == theirs
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if tolerance := TOLERANCES.get(ours.dtype.name):
        return np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
    return np.array_equal(ours, theirs)


def difference(line, ours, theirs):
    """Shows the items that differ, with the labels that the program put beside them."""
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        labels = [item for item in ours if isinstance(item, str | int | float)]
        pairs = {i: pair for i, pair in enumerate(zip(ours, theirs, strict=True)) if not same(*pair)}
        return "\n".join(difference(f"{line} {labels or ''}[{i}]", *pair) for i, pair in pairs.items())
    return f"line {line}:\n  ours   {ours!r:.600}\n  theirs {theirs!r:.600}"


@pytest.mark.parametrize("program", PROGRAMS)
def test_results_are_the_bundled_librarys(recordings, program):
    ours, theirs = (recording[program] for recording in recordings)
    for library, results in {"MXNet's": theirs, "our": ours}.items():
        if isinstance(results, str):
            pytest.fail(f"on {library} library:\n{results}", pytrace=False)
    assert len(ours) == len(theirs) > 0
    pairs = zip(ours, theirs, strict=True)
    differences = [difference(line, a, b) for (line, a), (_, b) in pairs if not same(a, b)]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


def test_the_programs_leave_no_handle_behind(recordings):
    assert [recording["live handles"] for recording in recordings] == [0, None]
