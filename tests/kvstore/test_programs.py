import os
import sys

import mxbridge as mx
import pytest
from kvstore.random_programs import Program
from kvstore.random_training import Training
from ops.client import Library
from programs import ROOT, run


@pytest.mark.parametrize("kind", ["local", "device"])
def test_random_programs_match_the_model(kind, library_path):
    for seed in range(60):
        Program(Library(library_path), seed, kind).run()


def test_random_training_runs_match_the_model():
    for seed in range(100):
        Training(seed, [mx.cpu()]).run()


PROGRAMS = """
import sys
from kvstore.random_programs import Program
from ops.client import Library
for seed in range(40):
    Program(Library(sys.argv[1]), seed, is_mxnet=True).run()
"""


def test_mxnet_and_mxbridge_match_the_model_on_the_same_programs(library_path, mxnet2):
    # On a busy machine, MXNet's threaded engine now and then fails these programs with std::bad_alloc.
    env = os.environ | {"MXNET_ENGINE_TYPE": "NaiveEngine"}
    run(sys.executable, "-c", PROGRAMS, mxnet2.library, env=env, cwd=ROOT / "tests")
    run(sys.executable, "-c", PROGRAMS, library_path, cwd=ROOT / "tests")
