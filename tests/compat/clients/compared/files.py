import multiprocessing
import pickle
from pathlib import Path

import numpy as np
from mapped import MAJOR, mx
from samples import DTYPES, counting, legacy_shapes, noise, raised, rows

nd = mx.nd


def _arrays():
    dense = [counting(2, 3, dtype=dtype) for dtype in DTYPES]
    return [*dense, rows([1, 3], (5, 2)), rows([], (2, 2)), counting(3, 3).tostype("csr")]


def saved_files_have_the_same_bytes():
    for data in [noise(3), _arrays(), {f"arg:{i}": array for i, array in enumerate(_arrays())}, []]:
        with legacy_shapes():
            nd.save("a.params", data)
            content = Path("a.params").read_bytes()
            yield content, nd.load("a.params"), nd.load_frombuffer(content)
    with mx.np_shape():
        nd.save("b.params", [nd.ones(()), nd.ones((0, 2))])
        yield Path("b.params").read_bytes(), nd.load("b.params")


def numpy_arrays_are_saved():
    with mx.np_shape(), mx.util.np_array():
        x, y = mx.np.array([[1, 2], [3, 4]]), mx.np.array([5], dtype="int64")
        if MAJOR == 2:
            mx.npx.save("x.npy", x)
            mx.npx.savez("both", x=x, y=y)
            yield np.load("x.npy"), dict(np.load("both")), mx.npx.load("x.npy").asnumpy()
        else:
            mx.npx.save("both", {"x": x, "y": y})
        yield {name: array.asnumpy() for name, array in mx.npx.load("both").items()}


def pickles_have_the_same_bytes():
    for array in _arrays():
        with legacy_shapes():
            yield bytes(array.__getstate__()["handle"]), pickle.loads(pickle.dumps(array))


def records_have_the_same_bytes():
    magic = (0xCED7230A).to_bytes(4, "little")
    records = [b"a", b"four", magic, b"1234" + magic + b"tail", np.random.bytes(70_001)]
    writer = mx.recordio.MXRecordIO("a.rec", "w")
    for record in records:
        writer.write(record)
    writer.close()
    reader = mx.recordio.MXRecordIO("a.rec", "r")
    yield Path("a.rec").read_bytes(), [reader.read() for _ in range(len(records) + 1)]
    reader.reset()
    yield reader.read()


def indexed_records_are_read_in_any_order():
    writer = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w")
    for key in range(5):
        writer.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, key, key, 0), b"x" * key))
    writer.close()
    reader = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "r")
    yield Path("a.idx").read_text(), [reader.read_idx(key) for key in [3, 0, 4, 3]]


def _double(connection):
    array = connection.recv()
    array *= 2
    array.wait_to_read()
    connection.send("done")


def shared_memory_crosses_processes():
    array = counting(2, 3).as_in_context(mx.Context("cpu_shared", 0))
    array.wait_to_read()
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_double, args=(theirs,))
    child.start()
    theirs.close()
    ours.send(array)
    yield ours.recv(), array
    child.join()


def batches_are_loaded():
    batches = mx.io.NDArrayIter(counting(5, 2), counting(5), batch_size=2)
    yield [(batch.data, batch.label, batch.pad) for batch in batches]
    dataset = mx.gluon.data.ArrayDataset(counting(5, 2), counting(5, 1))
    if MAJOR == 1:
        yield list(mx.gluon.data.DataLoader(dataset, batch_size=2))
        yield list(mx.gluon.data.DataLoader(dataset, batch_size=2, num_workers=1))


def mistakes_raise_the_same_types():
    Path("junk").write_bytes(b"not an array at all, but long enough")
    yield raised(lambda: nd.load("missing"))
    yield raised(lambda: nd.load("junk"))
    yield raised(lambda: nd.load_frombuffer(b"short"))
