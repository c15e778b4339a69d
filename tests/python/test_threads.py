"""Threads that update one array lose nothing, and threads may make their first calls together."""

import threading
from concurrent.futures import ThreadPoolExecutor

import mxbridge as mx
import pytest
from python.stand_ins import Pending

SHAPE, ROUNDS = (100, 100), 150


def ones(stype):
    return mx.ones(SHAPE).tostype(stype)


UPDATES = {
    "row_sparse += row_sparse": ("row_sparse", "row_sparse", lambda total, one: total.__iadd__(one)),
    "csr += csr": ("csr", "csr", lambda total, one: total.__iadd__(one)),
    "dense += csr": ("default", "csr", lambda total, one: total.__iadd__(one)),
    "add_n": ("default", "row_sparse", lambda total, one: mx.add_n(total, one, out=total)),
    "overlap": ("default", "default", lambda total, one: mx.add(total.T, one, out=total)),
}


@pytest.mark.parametrize("update", UPDATES)
def test_threads_that_update_one_array_lose_no_update(update):
    total_type, term_type, add = UPDATES[update]
    total, one = ones(total_type), ones(term_type)

    def work(thread):
        for _ in range(ROUNDS):
            add(total, one) if thread else total.__iadd__(one if total_type != "default" else 1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert (total.asnumpy() == 1 + 3 * ROUNDS).all()


def test_an_update_that_waits_for_a_function_lets_that_functions_owner_update_the_array():
    total, late = mx.zeros(SHAPE), ones("row_sparse")
    pending = Pending(late)
    waiter = threading.Thread(target=total.__iadd__, args=(late,), daemon=True)
    waiter.start()
    waiter.join(0.1)
    total += 2
    pending.finish()
    waiter.join()
    assert (total.asnumpy() == 3).all()


@pytest.mark.parametrize("module", ["numpy", "scipy.sparse", "torch"])
def test_a_call_works_while_another_thread_is_halfway_through_an_import(module, script):
    printed = script(f"""
        import sys, types
        import mxbridge as mx
        sys.modules["{module}"] = types.ModuleType("{module}")
        ours = mx.ones(2)
        a = mx.asarray(types.SimpleNamespace(__dlpack__=ours.__dlpack__, __dlpack_device__=ours.__dlpack_device__))
        print(a.size, mx.sparse.row_sparse_array(a).stype)
    """)
    assert printed.split() == ["2", "row_sparse"]
