"""What the profiler records, and the file that it writes."""

import asyncio
import json
import sys
import threading
import time
from ctypes import byref, c_char_p, c_int64, c_void_p
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
from debugging.pushing import Gate, call, push
from programs import build_c


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.json"


def events(path, phases="X"):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] in phases]


def new(function, *arguments):
    call(function, *arguments, byref(handle := c_void_p()))
    return handle


def check_spans_nest(spans):
    """A viewer drops a span that overlaps another on its thread in part."""
    ends = {}
    for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
        stack, start, end = ends.setdefault(span["tid"], []), round(span["ts"], 3), round(span["ts"] + span["dur"], 3)
        stack[:] = [outer for outer in stack if outer > start]
        assert all(end <= outer for outer in stack), span
        stack.append(end)


def test_each_kind_of_work_is_on_its_thread(trace):
    with mx.profiler.Profile(trace):
        a, store = mx.from_dlpack(np.ones(3, "float32")), mx.kv.create()
        store.init(0, a)
        store.push(0, a)
        push(b"mine", lambda: time.sleep(0.05), writes=[a])
        np.from_dlpack(mx.invoke("sqrt", a))
    spans = events(trace)
    threads = {event["tid"]: event["args"]["name"] for event in events(trace, "M") if "tid" in event}
    seen = {(span["cat"], span["name"], span["tid"] == threading.get_native_id()) for span in spans}
    assert seen >= {
        ("operator", "sqrt", True),
        ("engine", "mine", False),
        ("wait", "wait", True),
        ("wait", "MXNDArrayWaitAll", True),
        ("handover", "MXNDArrayFromDLPackVersioned", True),
        ("handover", "MXNDArrayToDLPackVersioned", True),
        ("kvstore", "MXKVStorePush", True),
    }
    (mine,) = [span for span in spans if span["name"] == "mine"]
    assert mine["dur"] >= 50_000 and mine["args"]["queued_us"] > 0 and threads[mine["tid"]] == "mxbridge-worker"
    assert "MXNET_C_API" not in {span["cat"] for span in spans}
    check_spans_nest(spans)


def test_stream_dependencies_and_drains_are_recorded(script, simulated_driver, trace):
    script(
        "a = mx.ones(4, ctx=mx.gpu()); a.__dlpack__(stream=2); mx.waitall()", MXBRIDGE_TRACE=trace, **simulated_driver
    )
    assert "Memory: gpu/0" in {event["name"] for event in events(trace, "C")}
    assert {(span["cat"], span["name"]) for span in events(trace)} >= {
        ("handover", "MXPushStreamDep64"),
        ("drain", "drain"),
    }


def test_a_queued_operator_counts_once_with_its_kernels_time_and_without_its_wait(trace):
    large, exposed = mx.ones(1 << 21), mx.from_dlpack(np.ones(4, "float32"))
    mx.waitall()
    with mx.profiler.Profile(trace) as profile:
        mx.invoke("exp", large)
        threading.Timer(0.3, Gate().push(b"gate", writes=[exposed]).open).start()
        mx.invoke("cast_storage", exposed, stype="row_sparse")
    operators, spans = profile.statistics["operator"], [span for span in events(trace) if span["name"] == "exp"]
    assert (operators["exp"]["Count"], len(spans)) == (1, 2)
    assert operators["exp"]["Total"] == pytest.approx(sum(span["dur"] for span in spans) / 1000)
    (cast,) = [span for span in events(trace) if span["name"] == "cast_storage"]
    assert operators["cast_storage"]["Total"] < cast["dur"] / 1000 - 100
    assert profile.statistics["engine"]["gate"]["Total"] > 100
    assert [(event["ph"], event["name"]) for event in events(trace, "be")] == [("b", "gate"), ("e", "gate")]


def test_tasks_counters_and_markers_are_recorded_under_their_names(trace):
    name = 'é "\\\n\x1b'
    with mx.profiler.Profile(trace) as profile:
        with mx.profiler.task(name):
            mx.profiler.count("loss", -3)
            mx.profiler.mark("here")
        mx.zeros(250)
    assert [(span["cat"], span["name"]) for span in events(trace) if span["cat"] == "python"] == [("python", name)]
    counters = [(event["name"], event["args"]["value"]) for event in events(trace, "C")]
    assert counters[0] == ("loss", -3) and counters[1][1] - counters[2][1] == 1000
    assert [(event["name"], event["s"]) for event in events(trace, "i")] == [("here", "p")]
    assert profile.counters["python"]["loss"]["Min"] == -3 and counters[1][0] in profile.memory
    assert profile.statistics["python"][name]["Count"] == 1
    assert '  é "\\\\n\\u{1b} ' in str(profile)


def test_tasks_that_overlap_or_change_threads_leave_the_threads_track(trace):
    domain = new("MXProfileCreateDomain", b"mine")
    first, second, moved = (new("MXProfileCreateTask", domain, name) for name in (b"first", b"second", b"moved"))
    with mx.profiler.Profile(trace):
        for function, task in [
            ("Start", first),
            ("Start", second),
            ("Stop", first),
            ("Stop", second),
            ("Start", moved),
        ]:
            call(f"MXProfileDuration{function}", task)
        thread = threading.Thread(target=call, args=("MXProfileDurationStop", moved))
        thread.start()
        thread.join()
    mine = [(event["name"], event["ph"]) for event in events(trace, "Xbe") if event["cat"] == "mine"]
    assert mine == [("first", "b"), ("first", "e"), ("second", "X"), ("moved", "b"), ("moved", "e")]
    for task in (first, second, moved):
        call("MXProfileDestroyHandle", task)


def test_nothing_is_recorded_while_paused_or_stopped_but_a_counter_keeps_counting(trace):
    counter = new("MXProfileCreateCounter", new("MXProfileCreateDomain", b"mine"), b"steps")

    def step(name):
        call("MXProfileAdjustCounter", counter, c_int64(1))
        push(name)
        mx.waitall()

    step(b"before")
    with mx.profiler.Profile(trace):
        for function, off in [("MXProfilePause", 1), ("MXSetProfilerState", 0)]:
            call(function, off)
            step(b"off")
            call(function, 1 - off)
            step(b"on")
    step(b"after")
    assert [span["name"] for span in events(trace) if span["cat"] == "engine"] == ["on", "on"]
    assert [event["args"]["value"] for event in events(trace, "C")] == [3, 5]
    call("MXProfileDestroyHandle", counter)


@pytest.mark.parametrize(("column", "key"), list(enumerate(["Total", "Avg", "Min", "Max", "Count"])))
def test_the_statistics_are_sorted_as_asked(column, key):
    with mx.profiler.Profile(all_calls=True):
        [mx.ones(size).sum().item() for size in (1, 10, 100_000)]
    for ascending in (0, 1):
        call("MXAggregateProfileStatsPrint", byref(text := c_char_p()), 0, 1, column, ascending)
        values = [row[key] for row in json.loads(text.value)["Time"]["MXNET_C_API"].values()]
        assert len(set(values)) > 1 and values == sorted(values, reverse=not ascending)


def test_a_long_trace_goes_to_the_file_as_it_grows_and_loses_nothing(trace):
    with mx.profiler.Profile(trace):
        for _ in range(30_000):
            mx.profiler.mark("step")
        assert len(events(trace, "i")) > 10_000
    assert len(events(trace, "i")) == 30_000


def test_a_program_that_is_killed_leaves_a_whole_trace_with_its_lost_completion(script, trace):
    program = f"""
        import os
        Gate().push(b"lost")
        eventually(lambda: '"b"' in open({str(trace)!r}).read())
        os._exit(0)
    """
    script(program, MXBRIDGE_TRACE=trace)
    assert [(event["name"], event["ph"]) for event in events(trace, "be")] == [("lost", "b")]


def test_a_forked_child_leaves_its_parents_trace_alone_and_may_have_its_own(script, trace):
    program = """
        import os, sys
        mx.profiler.mark("before")
        if os.fork() == 0:
            mx.profiler.mark("unseen")
            with mx.profiler.Profile("child.json"):
                mx.profiler.mark("child")
            sys.exit()
        os.wait()
        mx.profiler.mark("after")
    """
    script(program, MXBRIDGE_TRACE=trace)
    assert [event["name"] for event in events(trace, "i")] == ["before", "after"]
    assert [(event["name"], event["pid"] == event["tid"]) for event in events(trace.with_name("child.json"), "i")] == [
        ("child", True)
    ]


def test_the_trace_of_the_whole_run_outlasts_a_profile_and_has_a_file_for_each_process(script, tmp_path):
    program = """
        import os
        mx.profiler.mark("before")
        with mx.profiler.Profile("inner.json"):
            mx.profiler.mark("inside")
        if os.fork() == 0:
            mx.profiler.mark("child")
            raise SystemExit
        os.wait()
        mx.profiler.mark("after")
    """
    assert script(program, MXBRIDGE_TRACE="run-%p.json") == ""
    marks = {path.name: [event["name"] for event in events(path, "i")] for path in tmp_path.glob("*.json")}
    assert marks.pop("inner.json") == ["inside"] and sorted(marks.values()) == [
        ["before", "inside", "after"],
        ["child"],
    ]


def test_a_start_ends_a_pause_and_adds_to_a_finished_trace(trace):
    with mx.profiler.Profile(trace):
        mx.profiler.mark("first")
        call("MXProfilePause", 1)
    for name, expected in [("second", ["first", "second"]), ("third", ["third"])]:
        call("MXSetProfilerState", 1)
        mx.profiler.mark(name)
        call("MXDumpProfile", 1)
        assert [event["name"] for event in events(trace, "i")] == expected
        trace.rename(trace.with_name(name))


def test_a_task_times_all_of_what_it_decorates_and_a_wait_counts_once():
    timed = mx.profiler.task("step")

    @timed
    async def coroutine():
        await asyncio.sleep(0.02)

    @timed
    def generator():
        yield time.sleep(0.02)

    with mx.profiler.Profile() as profile:
        asyncio.run(coroutine()), list(generator()), timed(time.sleep)(0.02)
        with timed, timed:
            time.sleep(0.02)
        push(b"slow", lambda: time.sleep(0.02))
    step = profile.statistics["python"]["step"]
    assert step["Count"] == 5 and step["Min"] >= 20 and list(profile.statistics["wait"]) == ["MXNDArrayWaitAll"]
    with pytest.raises(TypeError, match="must be a str"):
        mx.profiler.task(generator)
    with pytest.raises(TypeError, match="holds integers"):
        mx.profiler.count("loss", 0.5)


def test_a_second_profiler_is_refused_and_the_first_goes_on(script, trace):
    with mx.profiler.Profile(trace):
        assert "another profiler is writing its trace" in script("pass", MXBRIDGE_TRACE=trace)
        with pytest.raises(ValueError, match="already running"), mx.profiler.Profile():
            pass
        mx.profiler.mark("still here")
    assert len(events(trace, "i")) == 1


def test_a_full_disk_is_an_error_and_leaves_the_earlier_events(script, trace):
    program = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000,) * 2)
        try:
            with mx.profiler.Profile({str(trace)!r}):
                [mx.profiler.mark("step") for _ in range(30_000)]
        except mx.MXNetError as error:
            print(error, file=__import__("sys").stderr)
    """
    assert "cannot write the trace" in script(program)
    assert 0 < len(events(trace, "i")) < 30_000


TOOL = """
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
static int push(const nvtxEventAttributes_t *range) {
  int is_valid = range->size == sizeof *range && range->messageType == NVTX_MESSAGE_TYPE_ASCII;
  is_valid &= range->colorType == NVTX_COLOR_ARGB;
  return fprintf(stderr, "push %s %x %d\\n", range->message.ascii, range->color, is_valid);
}
static int pop(void) { return fprintf(stderr, "pop\\n"); }
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  NvtxFunctionTable table;
  const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, NULL);
  *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
"""
RANGE = "call('MXNVTXRangePush', b'step', 0x123456); call('MXNVTXRangePop')"


def test_a_range_reaches_a_tool_through_nvidias_library(script, tmp_path, trace):
    include = next(Path(sys.prefix).glob("lib/python3*/site-packages/nvidia/*/include/nvtx3")).parent
    (tmp_path / "tool.c").write_text(TOOL)
    tool = build_c(tmp_path / "tool.c", tmp_path / "tool.so", None, "-shared", "-fPIC", f"-I{include}")
    assert script(RANGE, NVTX_INJECTION64_PATH=tool, MXBRIDGE_TRACE=trace) == "push step ff123456 1\npop\n"
    assert ("nvtx", "step") in {(span["cat"], span["name"]) for span in events(trace)}


def test_a_range_succeeds_without_nvtx(script):
    assert "NVTX ranges are dropped: MXBRIDGE_NVTX_LIBRARY names no" in script(
        RANGE, MXBRIDGE_NVTX_LIBRARY="/missing.so"
    )
