"""Uses every part of `mx.profiler`, and prints what a script could read from the results on either library."""

import json
import sys

import mxnet as mx
from mxnet import profiler

profiler.set_config(profile_all=True, aggregate_stats=True, continuous_dump=False, filename=sys.argv[1])
profiler.set_state("run")
domain = profiler.Domain("mine")
intervals = [domain.new_task("task"), domain.new_frame("frame"), profiler.Event("event")]
counter = domain.new_counter("counter", 5)
for interval in intervals:
    interval.start()
    counter += 2
    (mx.nd.sqrt(mx.nd.ones((300, 300))) + 1).wait_to_read()
    interval.stop()
domain.new_marker("marker").mark()
mx.nd.waitall()
profiler.pause()
mx.nd.exp(mx.nd.ones(2)).wait_to_read()
mx.nd.waitall()
profiler.resume()
profiler.set_state("stop")
profiler.dump()

statistics = json.loads(profiler.dumps(format="json", sort_by="count"))
times = statistics["Time"]
print(
    statistics["Unit"],
    list(statistics["Memory"]["Device Storage"]),
    "MXNET_C_API" in times,
    "sqrt" in profiler.dumps(reset=True),
)
print([times["operator"].get(name, {}).get("Count") for name in ("sqrt", "_plus_scalar", "exp")])
print(sorted(times["mine"]["task"]), "sqrt" in profiler.dumps())
with open(sys.argv[1]) as trace:
    events = json.load(trace)["traceEvents"]
print(sorted({event["name"] for event in events} & {"task", "frame", "event", "counter", "marker", "sqrt", "exp"}))
print([value for event in events if event["name"] == "counter" for value in event["args"].values()])
