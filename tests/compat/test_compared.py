"""Each program in clients/compared/ and clients/inference/ gives the same results on our library as on MXNet's."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

CLIENTS = Path(__file__).with_name("clients")

# Sums may be taken in another order, and products fused.
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}


def programs_in(folder):
    paths = sorted(CLIENTS.glob(f"{folder}/*.py"))
    return [f"{path.stem}.{name}" for path in paths for name in re.findall(r"(?m)^def ([a-z]\w*)", path.read_text())]


def recorded(folder, directory, *pythons):
    def record(python, output):
        python("record.py", folder, output)
        return pickle.loads(output.read_bytes())

    with ThreadPoolExecutor() as pool:
        return list(pool.map(record, pythons, [directory / "ours", directory / "theirs"]))


@pytest.fixture(scope="session")
def recordings(stand_in, tmp_path_factory):
    return recorded("compared", tmp_path_factory.mktemp("recordings"), stand_in.python, stand_in.bundled_python)


@pytest.fixture(scope="session")
def inference_recordings(mxnet1, data_sets, tmp_path_factory):
    """Ours are made under NumPy 2. MXNet's own fusion would change some of its results."""
    ours = partial(mxnet1.on_mxbridge, env=data_sets, cwd=CLIENTS)
    theirs = partial(mxnet1.python, env=data_sets | {"MXNET_SUBGRAPH_BACKEND": "NONE"}, cwd=CLIENTS)
    return recorded("inference", tmp_path_factory.mktemp("recordings"), ours, theirs)


def same(ours, theirs):
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, dict) and "within" in ours:
        found, wanted = ours["values"], theirs["values"]
        return (found.shape, found.dtype) == (wanted.shape, wanted.dtype) and np.abs(
            found.astype(float) - wanted
        ).max() <= ours["within"]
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


def check_same(recordings, program):
    ours, theirs = (recording[program] for recording in recordings)
    for library, results in {"MXNet's": theirs, "our": ours}.items():
        if isinstance(results, str):
            pytest.fail(f"on {library} library:\n{results}", pytrace=False)
    assert len(ours) == len(theirs) > 0
    pairs = zip(ours, theirs, strict=True)
    differences = [difference(line, a, b) for (line, a), (_, b) in pairs if not same(a, b)]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


@pytest.mark.parametrize("program", programs_in("compared"))
def test_results_are_the_bundled_librarys(recordings, program):
    check_same(recordings, program)


@pytest.mark.parametrize("program", programs_in("inference"))
def test_inference_gives_the_bundled_librarys_results(inference_recordings, program):
    check_same(inference_recordings, program)


def test_the_inference_programs_leave_no_handle_behind(inference_recordings):
    assert [recording["live handles"] for recording in inference_recordings] == [0, None]


def test_the_programs_leave_no_handle_behind(recordings):
    assert [recording["live handles"] for recording in recordings] == [0, None]
