"""Packs the GPU kit from what `make gpu-kit` has built: a folder that needs neither Rust nor a network."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MOST_BYTES = 48 << 20
# These test the simulator, and the lack of a driver.
NOT_FOR_HARDWARE = ("cuda_simulator", "cuda_no_driver")


def copy(files: Iterable[Path], source: Path, target: Path) -> None:
    """Copies files, and never links to them, to the same places below `target` that they have below `source`."""
    for file in files:
        place = target / file.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, place)


def copy_binary(file: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "--strip-unneeded", "-o", place, file], check=True)


def pack(kit: Path, library: Path, programs: Path) -> None:
    shutil.rmtree(kit, ignore_errors=True)
    package, tests = ROOT / "python/mxbridge", ROOT / "tests"
    copy(package.rglob("*.py"), package, kit / "python/mxbridge")
    copy_binary(package / "_native.abi3.so", kit / "python/mxbridge/_native.abi3.so")
    copy_binary(library, kit / "python/mxbridge/lib" / (ROOT / "SONAME").read_text().strip())
    copy_binary(library.parent / "mxbridge-compat/mxnet2/libmxnet.so", kit / "mxnet2/libmxnet.so")
    names = ["example_cuda_handover", *(f"cuda_{source.stem}" for source in ROOT.glob("c_tests/cuda/*.cpp"))]
    for name in set(names).difference(NOT_FOR_HARDWARE):
        copy_binary(programs / name, kit / "bin" / name)

    copy((file for file in HERE.glob("*.py") if file.stem not in ("pack", "run")), HERE, kit / "checks")
    helpers = [tests / "programs.py", *tests.glob("ops/*.py"), *tests.glob("kvstore/*.py"), *tests.glob("tables/*.py")]
    copy((file for file in helpers if not file.stem.startswith(("test_", "conftest"))), tests, kit / "checks")
    shutil.copy(HERE / "run.py", kit / "run")

    stand_ins = tests / "simulated_peers"
    copy((file for file in stand_ins.iterdir() if file.is_file()), stand_ins, kit / "simulator")
    copy_binary(programs / "sim/libcuda.so.1", kit / "simulator/libcuda.so.1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path, help="the folder to write, which is replaced")
    parser.add_argument("library", type=Path, help="libmxbridge.so")
    parser.add_argument("programs", type=Path, help="where CMake built c_tests/cuda")
    options = parser.parse_args()
    pack(options.kit, options.library, options.programs)
    size = sum(file.stat().st_size for file in options.kit.rglob("*"))
    if size > MOST_BYTES:
        sys.exit(f"{options.kit} has {size >> 20} MiB, but a kit must fit in {MOST_BYTES >> 20}")
    print(f"{options.kit} has {size / 2**20:.1f} MiB. Carry it to a machine with a GPU, and start its `run`.")


if __name__ == "__main__":
    main()
