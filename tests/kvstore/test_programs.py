import mxbridge as mx
import pytest
from kvstore.random_programs import Program
from kvstore.random_training import Training
from ops.client import Library


@pytest.mark.parametrize("kind", ["local", "device"])
def test_random_programs_match_the_model(kind, library_path):
    for seed in range(60):
        Program(Library(library_path), seed, kind).run()


def test_random_training_runs_match_the_model():
    for seed in range(100):
        Training(seed, [mx.cpu()]).run()


@pytest.mark.parametrize("seeds", [range(20), range(20, 40)])
def test_mxnet_and_mxbridge_match_the_model_on_the_same_programs(seeds, library_path, mxnet2):
    for library in map(Library, [mxnet2.library, library_path]):
        for seed in seeds:
            Program(library, seed, is_mxnet=True).run()
