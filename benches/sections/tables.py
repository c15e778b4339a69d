"""Embedding tables, from PyTorch.

A step is a forward pass, a backward pass and AdaGrad's update, on 2,048 bags of 10 ids that are summed. The table has
1,000,000 rows of 64 float32. The id of rank r is drawn with a probability in proportion to 1/r, the ranks are shuffled
over the table, and the steps cycle through 64 batches that have run once before. To add rows, ours is emptied every 32
steps. PyTorch's is `EmbeddingBag(sparse=True)` with `optim.Adagrad`. FBGEMM's is its fused table for the CPU, in the
PyTorch that it needs. Each runs in a process of its own, and they take turns. Memory is the peak growth of the resident
set, and its peer is the bytes of the rows and their state. "Worst" is the moment with the highest ratio, from 50,000
rows on.
"""

import contextlib
import importlib
import itertools
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import OURS, PEERS, ROOT, Row, Timer, compare, timer

ROWS, COLUMNS, BAGS, LENGTH, BATCHES = 1_000_000, 64, 2048, 10, 64
ROW_AND_STATE = 2 * 4 * COLUMNS
LAUNCH = [sys.executable, str(ROOT / "tests/distributed/launch.py")]
NEEDED = "rows and state"


def skewed_batches() -> Any:
    random = np.random.default_rng(0)
    ranks = np.exp(random.uniform(0, np.log(ROWS), (BATCHES, BAGS * LENGTH))).astype(np.int64)
    return random.permutation(ROWS)[ranks - 1]


def fill(table: Any, rows: int) -> Iterator[int]:
    """Updates `rows` new rows, which the ranks share out, and gives their number after each step."""
    step = BAGS * LENGTH
    for start in range(0, rows, step):
        ids = np.arange(start, min(rows, start + step))[table.rank :: table.num_workers].reshape(-1, 1)
        result, lookup = table.forward(ids, pooling="sum")
        table.update(lookup, result)
        yield min(rows, start + step)


def make_step(peer: str, optimizer: str, rows: int, mode: str) -> Callable[[], None]:
    torch, trains = importlib.import_module("torch"), mode != "infer"
    offsets, finish = torch.arange(0, BAGS * LENGTH + 1, LENGTH), None
    if peer == "FBGEMM":
        fbgemm = importlib.import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
        spec = (rows, COLUMNS, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)
        kind = getattr(fbgemm.OptimType, f"EXACT_{optimizer.upper()}")
        module = fbgemm.SplitTableBatchedEmbeddingBagsCodegen([spec], optimizer=kind, device="cpu")
    elif peer == "PyTorch":
        module = torch.nn.EmbeddingBag(rows, COLUMNS, mode="sum", sparse=True, include_last_offset=True)
        finish = torch.optim.Adagrad(module.parameters())
    else:
        ours = importlib.import_module("mxbridge.torch")
        module = ours.EmbeddingBag(rows, COLUMNS, "sum", optimizer=optimizer, include_last_offset=True)
        empty = module.state_dict()
        list(fill(module.table, rows))
    batches, gradient = itertools.cycle(torch.from_numpy(skewed_batches())), torch.randn(BAGS, COLUMNS)
    torch.set_grad_enabled(trains)

    def step() -> None:
        if mode == "grow" and peer == OURS and module.table.steps >= BATCHES // 2:
            module.load_state_dict(empty)
        result = module(next(batches), offsets)
        if trains:
            result.backward(gradient)
        if trains and finish:
            finish.step()
            finish.zero_grad()

    return step


def serve_timer(peer: str, optimizer: str, rows: str, mode: str) -> None:
    """Reads counts of steps, and prints the seconds that they took."""
    run = timer(make_step(peer, optimizer, int(rows), mode))
    run(BATCHES)
    for line in sys.stdin:
        print(run(int(line)), flush=True)


def remote_timer(stack: contextlib.ExitStack, peer: str, optimizer: str, rows: int, mode: str) -> Timer:
    python = PEERS / "fbgemm/bin/python" if peer == "FBGEMM" else sys.executable
    command = [python, "-W", "ignore", "-m", "sections.tables", "serve_timer", peer, optimizer, str(rows), mode]
    pipe = subprocess.PIPE
    child = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT / "benches"))

    def run(count: int) -> float:
        assert child.stdin and child.stdout
        print(count, file=child.stdin, flush=True)
        return float(child.stdout.readline())

    return run


def times(peers: dict[str, int], optimizer: str, mode: str) -> dict[str, float]:
    """`peers` has the rows of each one's table."""
    with contextlib.ExitStack() as stack:
        timers = {peer: remote_timer(stack, peer, optimizer, rows, mode) for peer, rows in peers.items()}
        return compare(timers, round_seconds=0.3)


def peak_bytes() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) << 10


def print_memory() -> None:
    """Prints the peak and the bytes of all ranks' rows, at the worst moment and at the end."""
    mx = importlib.import_module("mxbridge")
    # A first table leaves behind the memory that one step needs, whatever the table's size.
    list(fill(mx.Table(COLUMNS, sharded=True), BAGS * LENGTH))
    table = mx.Table(COLUMNS, optimizer="adagrad", sharded=True)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    moments = [(peak_bytes() - before, rows * ROW_AND_STATE) for rows in fill(table, ROWS) if rows >= 50_000]
    os.write(1, "{} {} {} {}\n".format(*max(moments, key=lambda it: it[0] / it[1]), *moments[-1]).encode())


def memory(*launcher: str) -> list[int]:
    """The figures of the rank that ends with most."""
    command = [*launcher, sys.executable, "-m", "sections.tables", "print_memory"]
    printed = subprocess.check_output(command, cwd=ROOT / "benches", stdin=subprocess.DEVNULL, text=True)
    return max(([*map(int, line.split())] for line in printed.splitlines()), key=lambda figures: figures[2])


def rows() -> Iterator[Row]:
    everyone = dict.fromkeys([OURS, "PyTorch", "FBGEMM"], ROWS)
    yield Row("a step", times(everyone, "adagrad", "train"), {"PyTorch": 4, "FBGEMM": 1})
    yield Row("a step that adds about 5,000 rows", times(everyone, "adagrad", "grow"))
    both = dict.fromkeys([OURS, "FBGEMM"], ROWS)
    yield Row("a step of row-wise AdaGrad", times(both, "rowwise_adagrad", "train"), {"FBGEMM": 1})
    yield Row("its look-up alone", times(everyone, "adagrad", "infer"))
    sizes = {OURS: 10 * ROWS, "short table": ROWS}
    yield Row("a step, 10x the rows", times(sizes, "adagrad", "train"), {"short table": 0.8})

    worst, needed_then, peak, needed = memory()
    yield Row("memory of 1,000,000 rows", {OURS: peak, NEEDED: needed}, {NEEDED: 1 / 1.5}, "B")
    yield Row("memory while they are added, worst", {OURS: worst, NEEDED: needed_then}, {NEEDED: 1 / 1.5}, "B")
    shared = memory(*LAUNCH, "mpich", "2")[2]
    yield Row("memory of each of two ranks", {OURS: shared, "one rank": peak}, {"one rank": 1.8}, "B")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
