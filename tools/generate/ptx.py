"""Compile each CUDA kernel file to the PTX that is committed beside it, or check that the PTX is current.

Run it as `make ptx` or `make ptx-check`, which install NVIDIA's compilers first. No GPU is needed.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNELS = ROOT / "src/kernels/gpu"
SOURCES = sorted([*KERNELS.glob("*.cu"), *(ROOT / "c_tests/cuda").glob("*.cu")])

# Fused multiply-add would round differently from the same operator on the CPU.
OPTIONS = ["--gpu-architecture=compute_60", "--std=c++17", "--fmad=false", f"--include-path={KERNELS}"]

# The driver compiles PTX for the GPU that it finds. These stand for the oldest and the newest of each.
ASSEMBLERS = {"oldest": "sm_60", "newest": "sm_120"}

# NVRTC 12.0 defines the constants of its <nv/target> in every module, where they would take device memory.
UNUSED_GLOBALS = re.compile(r"^\.global .*2nv6target.*\n", re.MULTILINE)


class Nvrtc:
    """NVIDIA's run-time compiler."""

    def __init__(self, directory: Path) -> None:
        # NVRTC opens its built-ins by name, and finds them only if they are loaded already.
        for builtins in directory.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        self._library = ctypes.CDLL(str(directory / "libnvrtc.so.12"))

    def compile(self, source: Path) -> str:
        """Return the PTX. Exit on any error or warning."""
        program = ctypes.c_void_p()
        text, name = source.read_bytes(), source.name.encode()
        self._library.nvrtcCreateProgram(ctypes.byref(program), text, name, 0, None, None)
        options = (ctypes.c_char_p * len(OPTIONS))(*map(str.encode, OPTIONS))
        status = self._library.nvrtcCompileProgram(program, len(options), options)
        log = self._output(program, "ProgramLog")
        if status != 0 or log.strip():
            sys.exit(log or f"NVRTC failed on {source.name} with status {status}")
        ptx = self._output(program, "PTX")
        self._library.nvrtcDestroyProgram(ctypes.byref(program))
        return UNUSED_GLOBALS.sub("", ptx)

    def _output(self, program: ctypes.c_void_p, what: str) -> str:
        size = ctypes.c_size_t()
        getattr(self._library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value + 1)
        getattr(self._library, f"nvrtcGet{what}")(program, text)
        return text.value.decode()


def assemble(ptx: Path, tools: Path) -> None:
    for age, architecture in ASSEMBLERS.items():
        ptxas = tools / age / "nvidia/cuda_nvcc/bin/ptxas"
        command = [str(ptxas), "--warning-as-error", f"-arch={architecture}", "-o", os.devnull, str(ptx)]
        subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="where make has installed NVIDIA's wheels")
    parser.add_argument("--check", action="store_true", help="change nothing, and run ptxas on each file")
    arguments = parser.parse_args()

    nvrtc = Nvrtc(arguments.tools / "oldest/nvidia/cuda_nvrtc/lib")
    for source in SOURCES:
        path, ptx = source.with_suffix(".ptx"), nvrtc.compile(source)
        if not path.exists() or path.read_text() != ptx:
            if arguments.check:
                sys.exit(f"{path.relative_to(ROOT)} is stale: run `make generate`")
            path.write_text(ptx)
            print(f"wrote {path.relative_to(ROOT)}")
        if arguments.check:
            assemble(path, arguments.tools)


if __name__ == "__main__":
    main()
