"""The state dump, the report of a slow wait, and the list of leaks at exit."""

import re
import threading
import time

import mxbridge as mx
import numpy as np
import pytest
from debugging.pushing import Gate, eventually, push
from programs import build_c, run


def by_name():
    return {operation["name"]: operation for operation in mx.dump_state().operations}


def stage_of(name):
    return by_name().get(name, {}).get("stage")


def test_each_operation_has_its_stage_its_arrays_and_what_it_waits_for():
    a, b = mx.zeros((2, 3)), mx.zeros(4, dtype="int8")
    row = a[0]
    gate = Gate().push(b"lost", writes=[row])
    push(b"first reader", reads=[a])
    push(b"second reader", reads=[a], writes=[b])
    push(b"writer", writes=[a, mx.zeros(1)])
    total = mx.invoke("square", b)
    eventually(lambda: stage_of("lost") == "awaiting_completion")
    time.sleep(0.05)
    operations = by_name()
    gate.open()

    names = {operation["id"]: name for name, operation in operations.items()}
    assert {name: [names[other] for other in each["waits_for"]] for name, each in operations.items()} == {
        "lost": [],
        "first reader": ["lost"],
        "second reader": ["lost"],
        "writer": ["first reader", "second reader"],
        "square": ["second reader"],
    }
    assert [operation["stage"] for operation in operations.values()] == ["awaiting_completion", *["queued"] * 4]
    assert 0.04 < operations["lost"]["age"] < 60
    arrays = [(each["access"], each["handle"], each["shape"]) for each in operations["second reader"]["arrays"]]
    assert arrays == [("write", hex(b._handle), [4]), ("read", hex(a._handle), [2, 3])]
    assert operations["writer"]["arrays"][1]["handle"] is None
    assert total.tolist() == [0] * 4 and eventually(lambda: not by_name())


def test_a_function_that_waits_inside_shows_what_for():
    a, b, may_return = mx.zeros(1), mx.zeros(1), threading.Event()
    gate = Gate(may_return.wait).push(b"inner", writes=[a])
    eventually(lambda: stage_of("inner") == "running")
    may_return.set()
    push(b"outer", a.wait_to_read, writes=[b])
    eventually(lambda: by_name()["outer"]["waits_for"] == [by_name()["inner"]["id"]])
    assert stage_of("outer") == "running"
    gate.open()
    mx.waitall()


def test_a_blocked_call_is_listed_under_its_name_with_its_thread():
    a, store = mx.zeros(1), mx.kv.create()
    store.init(0, a)
    gate = Gate().push(b"lost", writes=[a])
    store.push(0, a)
    thread = threading.Thread(target=a.wait_to_read)
    thread.start()
    (wait,) = eventually(lambda: [wait for wait in mx.dump_state().waits if "been completed" in wait["cause"]])
    names = set(by_name())
    gate.open()
    thread.join()
    assert (wait["thread"], names) == (thread.native_id, {"lost", "MXKVStorePush"})


def test_each_kind_of_handle_is_described(tmp_path):
    before = {handle["handle"] for handle in mx.dump_state().handles}
    dense = mx.zeros((3, 5), dtype="float16")[1:]
    kept = [
        np.from_dlpack(dense),
        mx.eye(3).tostype("csr"),
        mx.kv.create(),
        mx.recordio.MXRecordIO(tmp_path / "a.rec", "w"),
    ]
    handles = [handle for handle in mx.dump_state().handles if handle["handle"] not in before]
    fields = ["kind", "shape", "dtype", "context", "storage_type", "bytes", "storage_bytes"]
    assert sorted(([handle[field] for field in fields] for handle in handles), key=str) == [
        ["array", [2, 5], "float16", "cpu(0)", "dense", 20, 30],
        ["array", [3, 3], "float32", "cpu(0)", "csr", 12, 12],
        ["export", [2, 5], "float16", "cpu(0)", "dense", 20, 30],
        ["kvstore", None, None, None, None, 0, 0],
        ["record_writer", None, None, None, None, 0, 0],
    ]
    kept[-1].close()


def test_the_pools_show_freed_memory(script, simulated_driver):
    program = """
        for context in (mx.cpu(), mx.gpu(1)):
            mx.empty(1 << 20, ctx=context, dtype="uint8")
        pools = {pool["context"]: pool for pool in mx.dump_state().pools}
        assert pools["cpu"]["bytes"] == pools["gpu(1)"]["bytes"] == 1 << 20 < pools["gpu(1)"]["bound"], pools
        assert set(pools) == {"cpu", "gpu(1)", "cpu_pinned(1)"}
    """
    script(program, **simulated_driver)


def test_a_name_stays_text_in_the_json_and_in_the_table():
    arrays = [mx.zeros(1) for _ in range(50)]
    gate = Gate().push(b'a "b"\n\x1b[31m\\ \xc3\xa9 \xff', writes=arrays)
    eventually(lambda: stage_of('a "b"\n\x1b[31m\\ é \ufffd') == "awaiting_completion")
    table = str(mx.dump_state())
    gate.open()
    assert re.search(r'operations: 1\n +id +name.*\n +\d+ +a "b"\\n\\x1b\[31m.* and 46 more\n', table)
    assert re.search(r"array +\(1,\) float32 on cpu\(0\) +4 B +4 B\n  and \d+ more\n", table)


def test_a_dump_of_a_long_queue_lists_each_dependency_once():
    a = mx.zeros(1)
    gate = Gate().push(b"lost", writes=[a])
    for _ in range(5000):
        a += 1
    operations = mx.dump_state().operations
    gate.open()
    assert [each["waits_for"] for each in operations[1:]] == [[each["id"]] for each in operations[:-1]]
    assert a.item() == len(operations) - 1 == 5000


WAITS = {
    "on an array behind it": "(a + 1).wait_to_read()",
    "for all": "mx.waitall()",
    "in a copy": "a.asnumpy()",
    "with a time limit": "call('MXNDArrayWaitToReadFor', c_void_p(a._handle), 60000, ctypes.byref(c_int()))",
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_slow_wait_names_the_lost_completion_once(script, wait):
    program = f"""
        import threading
        a = mx.zeros(1)
        threading.Timer(0.7, Gate().push(b"send\\x1b", writes=[a]).open).start()
        {WAITS[wait]}
    """
    cause = r'the operation "send\\u\{1b\}", which has started, but has not been completed'
    assert re.fullmatch(
        rf"mxbridge: thread \d+ has waited 0.2 s for {cause}; .*\n", script(program, MXBRIDGE_SLOW_WAIT_MS=200)
    )


def test_a_slow_wait_is_reported_even_if_the_waiting_thread_runs_the_operation(script):
    program = """
        import threading
        a, gate = mx.zeros(1), Gate(lambda: time.sleep(0.5))
        threading.Timer(0.6, gate.open).start()
        gate.push(b"inline", writes=[a], wait=True)
        push(b"slow", lambda: time.sleep(0.5), writes=[a])
        call("MXNDArrayWaitToRead", c_void_p(a._handle))
    """
    printed = script(program, MXBRIDGE_SLOW_WAIT_MS=200)
    assert re.findall(r'"(\w+)", which is still running', printed) == ["inline", "slow"]


@pytest.mark.parametrize("setting", [0, 5000, ""])
def test_a_wait_within_the_limit_is_not_reported(script, setting):
    assert script("push(b'slow', lambda: time.sleep(0.3)); mx.waitall()", MXBRIDGE_SLOW_WAIT_MS=setting) == ""


LEAKY_PLUG_IN = """
#include <mxbridge/mxbridge.hpp>
namespace mx = mxbridge;
static mx::Array freed_by_a_destructor = mx::Array::empty({7});
static void forget(int64_t rows) {
  NDArrayHandle array;
  MXNDArrayCreate64(&rows, 1, 1, 0, 0, 0, &array);
}
extern "C" void run() {
  for (int i = 0; i < 3; i++) forget(100);
  mx::Array::empty({2}, MXDType_Uint8).to_dlpack().release();
}
"""

HOST = """
#include <dlfcn.h>
int main(int, char **argv) {
  void *plug_in = dlopen(argv[1], RTLD_NOW);
  ((void (*)())dlsym(plug_in, "run"))();
  return dlclose(plug_in);
}
"""


def test_the_leaks_of_an_unloaded_plug_in_are_listed_with_their_lines(library_path, tmp_path):
    (tmp_path / "leaky.cpp").write_text(LEAKY_PLUG_IN)
    (tmp_path / "host.cpp").write_text(HOST)
    plug_in = build_c(tmp_path / "leaky.cpp", tmp_path / "leaky.so", library_path, "-g", "-shared", "-fPIC")
    host = build_c(tmp_path / "host.cpp", tmp_path / "host", None, "-ldl")
    command = f"{host} {plug_in} 2>&1"
    assert run("sh", "-c", command) == ""
    arrays, export = run("sh", "-c", command, env={"MXBRIDGE_REPORT_LEAKS": 1}).split("mxbridge: live at exit: ")[1:]
    assert arrays.splitlines()[:3] == [
        "3 handles on 1200 bytes, such as array (100,) float32 on cpu(0), made by MXNDArrayCreate64",
        f"    in forget at {tmp_path}/leaky.cpp:7",
        f"    in run at {tmp_path}/leaky.cpp:10",
    ]
    assert export.startswith("1 handle on 2 bytes, export (2,) uint8 on cpu(0), made by MXNDArrayToDLPackVersioned\n")
    assert re.search(rf"Versioned\n    in run at .*leaky.cpp:11\n    in main at {host}\+0x\w+\n$", export)


def test_an_operation_that_never_ended_is_listed_at_exit(script):
    program = """
        import atexit
        atexit.unregister(mx._library._shut_down)
        Gate().push(b"lost")
        eventually(lambda: mx.dump_state().operations[0]["stage"] == "awaiting_completion")
    """
    expected = 'mxbridge: live at exit: the operation "lost", which has started, but has not been completed\n'
    assert script(program, MXBRIDGE_REPORT_LEAKS=1) == expected


def test_a_python_program_leaks_nothing(script):
    assert script("a = mx.ones(3) + 1; b = a[1:]; mx.kv.create()", MXBRIDGE_REPORT_LEAKS=1) == ""
