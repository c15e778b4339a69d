"""MXNet's programs, on the stock package.

Each program runs under one Python on either library, in two processes that take turns. MXNet is 1.9.1, with its default
fusion. The networks are Gluon's, with random weights, on one image of 224 x 224, and each call waits for its result.
The iterator reads 256 JPEGs of 500 x 375, resizes them to 256, crops 224 and normalizes, with a thread for each core.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import mxbridge as mx
from harness import OURS, OUTPUT, PEERS, Row, Timer, compare
from mxbridge import _frontend, _onnx_runtime

from sections.images import photograph

NETWORKS = ["resnet18_v1", "resnet50_v2", "mobilenet1.0", "mobilenetv2_1.0", "squeezenet1.1", "densenet121"]
# Each way to run a network, with its target.
WAYS = {"Module.forward": 2, "A hybridized block": 2, "A block that is not hybridized": 1}

# It reads lines of a case and a count, and prints the seconds that so many calls took.
WORKER = """
import os, sys, time, mxnet as mx
def network(way, name):
    block, data = mx.gluon.model_zoo.vision.get_model(name), mx.nd.random.uniform(shape=(1, 3, 224, 224))
    block.initialize(mx.init.Xavier(magnitude=4))
    block.hybridize("not" not in way, static_alloc=True, static_shape=True)
    block(data)
    if way != "Module.forward":
        return lambda: block(data).wait_to_read()
    block.export(prefix := f"program-{os.getpid()}")
    module, batch = mx.mod.Module.load(prefix, 0, label_names=None), mx.io.DataBatch([data])
    os.remove(f"{prefix}-symbol.json"), os.remove(f"{prefix}-0000.params")
    module.bind([("data", data.shape)], for_training=False)
    return lambda: (module.forward(batch), module.get_outputs()[0].wait_to_read())
def epoch(path):
    images = mx.io.ImageRecordIter(
        path_imgrec=path, data_shape=(3, 224, 224), batch_size=32, resize=256, mean_r=124, mean_g=117, mean_b=104,
        std_r=58, std_g=57, std_b=57, ctx="cpu", preprocess_threads=os.cpu_count(), prefetch_buffer=1, verbose=False)
    return lambda: (images.reset(), [batch.data[0].wait_to_read() for batch in images])
current = None
for line in sys.stdin:
    *case, count = line.split("|")
    if case != current:
        current, call = case, network(*case) if len(case) == 2 else epoch(*case)
        call()
    call()
    start = time.perf_counter()
    for _ in range(int(count)):
        call()
    print(time.perf_counter() - start, flush=True)
"""


@contextmanager
def worker(**variables: object) -> Iterator["subprocess.Popen[str]"]:
    env = os.environ | {"PYTHONPATH": str(PEERS / "mxnet1"), "MXNET_SUBGRAPH_VERBOSE": "0"}
    env |= {name: str(value) for name, value in variables.items()}
    command, pipe = [str(PEERS / "frontend/bin/python"), "-c", WORKER], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env, cwd=OUTPUT) as process:
        yield process


def timer_in(process: "subprocess.Popen[str]", *case: object) -> Timer:
    def run(count: int) -> float:
        assert process.stdin and process.stdout
        # The other process's threads go on spinning for a while.
        time.sleep(0.25)
        print(*case, count, sep="|", file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return run


def rows() -> Iterator[Row]:
    if not (PEERS / "frontend/bin/python").exists():
        print("No Python 3.8 to 3.11 for MXNet's package, so its programs are not timed.", file=sys.stderr)
        return
    OUTPUT.mkdir(parents=True, exist_ok=True)
    record, path = mx.recordio.pack_img((0, 1, 2, 0), photograph(375, 500)), OUTPUT / "photographs.rec"
    with mx.recordio.MXRecordIO(path, "w") as writer:
        for _ in range(256):
            writer.write(record)
    ours = worker(MXNET_LIBRARY_PATH=_frontend.stand_in("1"), MXBRIDGE_ONNXRUNTIME_LIBRARY=_onnx_runtime.find())
    with ExitStack() as stack:
        workers = {OURS: stack.enter_context(ours), "MXNet": stack.enter_context(worker())}

        def measure(*case: object) -> dict[str, float]:
            return compare({who: timer_in(process, *case) for who, process in workers.items()}, 5, 0.2)

        for way, target in WAYS.items():
            costs = {name: measure(way, name) for name in NETWORKS}
            means = {who: statistics.geometric_mean(cost[who] for cost in costs.values()) for who in workers}
            yield Row(f"{way}, geometric mean", means, {"MXNet": target})
            yield from (Row(f"The same, {name}", cost) for name, cost in costs.items())
        yield Row("An epoch of ImageRecordIter", measure(path), {"MXNet": 1})
