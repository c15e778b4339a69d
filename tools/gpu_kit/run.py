#!/usr/bin/env python3
"""Checks mxbridge on this machine's first GPU, and ends with a table of what passed, failed and was timed.

It needs Python with NumPy, PyTorch, CuPy and JAX, and fails if there is no GPU.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
PYTHON = [sys.executable, "-u"]
# With the table, the whole run then takes under eight minutes.
TOTAL_SECONDS = 450
STEP_SECONDS = 120
# The most that an import from PyTorch may take, as a share of CuPy's time.
TARGET = 0.5

PROBE = """
import ctypes, mxbridge as mx
mx.cuda.current_stream(0)
driver, version, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(b"simulated", 256)
driver.cuDriverGetVersion(ctypes.byref(version))
hasattr(driver, "cusimSet") or driver.cuDeviceGetName(name, 256, 0)
print(f"{name.value.decode()} GPU, driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}")
"""


@dataclass
class Row:
    result: str
    name: str
    detail: str


@dataclass
class Outcome:
    is_success: bool
    output: str

    def last_line(self) -> str:
        return (self.output.strip().splitlines() or ["no output"])[-1][:200]


class Kit:
    def __init__(self, simulate: bool) -> None:
        self.simulate, self.deadline = simulate, time.monotonic() + TOTAL_SECONDS
        simulator = [KIT / "simulator"] if simulate else []
        (library,) = KIT.glob("python/mxbridge/lib/*")
        prefixes = {
            "LD_LIBRARY_PATH": [*simulator, library.parent],
            "PYTHONPATH": [*simulator, KIT / "python", KIT / "checks"],
            "PATH": simulator,
        }
        self.environment = os.environ | {
            "MXBRIDGE_LIBRARY": str(library),
            "PYTHONDONTWRITEBYTECODE": "1",
            # JAX would otherwise take most of the GPU's memory.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        if simulate:
            # The C programs then do just what they would on a machine with one GPU.
            self.environment |= {"CUSIM_AS_HARDWARE": "1", "CUSIM_DEVICES": "1"}
        for name, paths in prefixes.items():
            self.environment[name] = os.pathsep.join(filter(None, [*map(str, paths), os.environ.get(name)]))

    def run(self, command: list[str]) -> Outcome:
        seconds = min(STEP_SECONDS, self.deadline - time.monotonic())
        if seconds <= 0:
            return Outcome(False, "not run: the kit's time is up")
        try:
            done = subprocess.run(
                command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds
            )
        except subprocess.TimeoutExpired as late:
            return Outcome(False, f"{(late.output or b'').decode(errors='replace')}\nno end in {seconds:.0f} seconds")
        except OSError as error:
            return Outcome(False, str(error))
        ending = f"\nended by signal {-done.returncode}" if done.returncode < 0 else ""
        return Outcome(done.returncode == 0, done.stdout.decode(errors="replace") + ending)

    def suite(self, title: str, command: list[str]) -> Iterator[Row]:
        """Runs a program's checks. After one has failed, the rest go on in a new process."""
        listed = self.run([*command, "--list"])
        left, passed, skipped, start = listed.output.split(), 0, 0, time.monotonic()
        if not listed.is_success or not left:
            yield failure(title, listed)
            return
        while left:
            outcome = self.run([*command, *left])
            lines = outcome.output.splitlines()
            started = [name for name in left if name in lines]
            skipped += (skips := sum(line.startswith("  skipped: ") for line in lines))
            passed += len(started) - skips
            if outcome.is_success and started == left:
                break
            passed -= bool(started)
            yield failure(f"{title}: {started[-1]}" if started else title, outcome)
            left = left[len(started) :] if started else []
        detail = f"{passed} passed in {time.monotonic() - start:.0f} s"
        if passed:
            yield Row(
                "passed", title, detail + (f"; {skipped} left to the simulator or a second GPU" if skipped else "")
            )

    def program(self, title: str, command: list[str]) -> Iterator[Row]:
        outcome = self.run(command)
        yield Row("passed", title, "") if outcome.is_success else failure(title, outcome)

    def timing(self) -> Iterator[Row]:
        outcome = self.run([*PYTHON, "-m", "timing", "3" if self.simulate else "1000"])
        if not outcome.is_success:
            yield failure("timing", outcome)
            return
        figures = next(line for line in outcome.output.splitlines() if line.startswith('{"from'))
        for direction, (ours, cupys) in json.loads(figures).items():
            detail = f"{ours:.2f} us, {ours / cupys:.2f} of CuPy's {cupys:.2f} us"
            if direction == "from PyTorch":
                detail += f"; the target of {TARGET} is {'met' if ours <= TARGET * cupys else 'MISSED'}"
            yield Row("timed", f"a hand-over {direction}", "simulated: no measurement" if self.simulate else detail)

    def sanitized(self) -> Iterator[Row]:
        search = os.pathsep.join([self.environment["PATH"], "/usr/local/cuda/bin"])
        if (tool := shutil.which("compute-sanitizer", path=search)) is None:
            yield Row("skipped", "compute-sanitizer", "it is not installed")
            return
        # The suite makes driver calls that fail on purpose.
        memcheck = [tool, "--tool", "memcheck", "--error-exitcode", "9", "--report-api-errors", "no"]
        example = self.run([*memcheck, str(KIT / "bin/example_cuda_handover")])
        if "not supported" in example.output:
            yield Row("skipped", "compute-sanitizer", "it does not support this device")
            return
        title = "compute-sanitizer: the example"
        yield Row("passed", title, "") if example.is_success else failure(title, example)
        for module, check in [
            ("ops", "arrays_may_be_strided_and_unaligned"),
            ("ops", "reductions_of_many_passes_give_the_hosts_results"),
            ("kvstore", "optimizers_step_as_on_the_host"),
        ]:
            yield from self.program(f"compute-sanitizer: {check}", [*memcheck, *PYTHON, "-m", "kernels", module, check])

    def rows(self) -> Iterator[Row]:
        """Runs every check. The hand-over example comes first, in case time runs out."""
        yield from self.program("the four main functions", [str(KIT / "bin/example_cuda_handover")])
        for program in sorted(KIT.glob("bin/cuda_*")):
            yield from self.suite(f"C, {program.name.removeprefix('cuda_')}", [str(program)])
        for group, title in {"torch": "PyTorch", "cupy": "CuPy", "jax": "JAX", "driver": "an attached context"}.items():
            yield from self.suite(title, [*PYTHON, "-m", "handovers", group])
        yield from self.suite("mx.np on the stand-in", [*PYTHON, "-m", "mxnet_np"])
        yield from self.timing()
        titles = {
            "ops": "kernels against the host",
            "ops.BY_NUMPYS_RULES": "NumPy's rules",
            "kvstore": "the store",
            "tables": "tables",
        }
        for module, title in titles.items():
            yield from self.suite(title, [*PYTHON, "-m", "kernels", module])
        yield from self.sanitized()


def failure(title: str, outcome: Outcome) -> Row:
    print(f"--- {title}", *outcome.output.strip().splitlines()[-15:], sep="\n", flush=True)
    return Row("FAILED", title, outcome.last_line())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="use the simulated driver, and stand-ins for the peers")
    kit = Kit(parser.parse_args().simulate)
    probe = kit.run([*PYTHON, "-c", PROBE])
    if not probe.is_success or probe.last_line().startswith("simulated") != kit.simulate:
        print(f"FAILED: there is no GPU to check: {probe.last_line()}")
        return 1
    start, rows = time.monotonic(), []
    for row in kit.rows():
        print(f"{row.result}: {row.name}", flush=True)
        rows.append(row)
    width = max(len(row.name) for row in rows)
    print(f"\n{probe.last_line()}" + ". Nothing here ran on hardware." * kit.simulate)
    print(*(f"{row.result:8} {row.name:{width}}  {row.detail}".rstrip() for row in rows), sep="\n")
    counts = {result: sum(row.result == result for row in rows) for result in ("passed", "FAILED", "skipped", "timed")}
    summary = ", ".join(f"{count} {result.lower()}" for result, count in counts.items())
    print(f"{summary}, in {time.monotonic() - start:.0f} s")
    return int(counts["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
