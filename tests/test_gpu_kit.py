"""The kit that `make gpu-kit` packs works from another place, with nothing of the checkout."""

import ast
import importlib
import os
import re
import shutil
import subprocess
import sys

import pytest
from programs import ROOT


@pytest.fixture
def kit(tmp_path):
    return shutil.copytree(ROOT / "build/gpu-kit", tmp_path / "moved kit", symlinks=True)


def start(kit, *arguments, **variables):
    environment = {"PATH": os.defpath, **variables}
    command = [sys.executable, kit / "run", *arguments]
    return subprocess.run(command, env=environment, cwd=kit.parent, capture_output=True, text=True, check=False)


def test_it_holds_no_link_and_fits_its_limit(kit):
    files = list(kit.rglob("*"))
    assert not any(file.is_symlink() for file in files) and sum(file.stat().st_size for file in files) <= 48 << 20
    assert os.access(kit / "run", os.X_OK)


def test_every_part_runs_on_the_simulator_and_says_so(kit):
    done = start(kit, "--simulate")
    assert done.returncode == 0, done.stdout + done.stderr
    table = done.stdout.partition("Nothing here ran on hardware.\n")[2]
    for part in (
        "the four main functions",
        "C, capture",
        "PyTorch",
        "CuPy",
        "JAX",
        "mx.np",
        "the store",
        "tables",
        "compute-sanitizer",
    ):
        assert re.search(f"(?m)^passed +{part}", table), part
    assert re.search(r"\d+ passed, 0 failed, 0 skipped, 2 timed", table) and " us" not in table


def test_it_fails_with_no_gpu_and_does_not_take_the_simulator_for_one(kit):
    for variables in {"CUDA_VISIBLE_DEVICES": ""}, {"LD_LIBRARY_PATH": str(kit / "simulator")}:
        done = start(kit, **variables)
        assert done.returncode == 1 and done.stdout.startswith("FAILED: there is no GPU")


def test_a_failed_check_is_named_and_the_rest_still_run(kit):
    for program in kit.glob("bin/cuda_*"):
        program.unlink()
    for module in "handovers", "kernels":
        (kit / f"checks/{module}.py").write_text(
            "import sys, checks; checks.main({'first': int, 'second': lambda: 1 / 0, 'third': int}, sys.argv[2:])"
        )
    done = start(kit, "--simulate")
    assert done.returncode == 1
    assert re.search(r"(?m)^FAILED +JAX: second +ZeroDivisionError.*\npassed +JAX +2 passed", done.stdout)


@pytest.mark.parametrize(("package", "prefix"), [("torch", "torch."), ("jax.numpy", "jax_numpy().")])
def test_the_real_peers_have_the_names_that_the_kit_uses(package, prefix):
    """The stand-ins would repeat a misspelling."""
    pytest.importorskip(package)
    trees = [ast.parse(file.read_text()) for file in (ROOT / "tools/gpu_kit").glob("*.py")]
    uses = [ast.unparse(node) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    names = {use.rpartition(prefix)[2] for use in uses if re.search(rf"\b{re.escape(prefix)}[\w.]+$", use)}
    assert names
    for name in names:
        found = importlib.import_module(package)
        for part in name.split("."):
            found = getattr(found, part)
