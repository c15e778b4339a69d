import os
from pathlib import Path

import numpy as np
from mapped import mx
from networks import within

# The test writes these with mxbridge's own package, since MXNet's needs OpenCV for that.
DATA = Path(os.environ["DATA_SETS"])


def _epoch(iterator, tolerance=1e-4):
    yield [(name, shape) for name, shape in iterator.provide_data + iterator.provide_label]
    for batch in iterator:
        yield within(tolerance, batch.data[0]), batch.label[0].asnumpy(), batch.pad


def _records(name="pets", make=None, **options):
    defaults = {"data_shape": (3, 20, 24), "batch_size": 4, "verbose": False, "device_id": -1}
    return (make or mx.io.ImageRecordIter)(path_imgrec=DATA / f"{name}.rec", **defaults | options)


def images_are_cropped_mirrored_and_normalized():
    yield from _epoch(_records())
    yield from _epoch(_records(mirror=True, mean_r=120, mean_g=110.5, mean_b=90, std_r=50, std_b=2, scale=0.5))
    yield from _epoch(_records(pad=9, fill_value=30, data_shape=(3, 44, 44), data_name="image", label_name="kind"))
    yield from _epoch(_records(data_shape=(1, 20, 24)), 1)
    yield from _epoch(_records("alpha", data_shape=(4, 20, 24), mean_a=7, std_a=3))
    yield from _epoch(_records("turned"))
    yield from _epoch(_records(dtype="uint8", mean_r=100))
    yield from _epoch(_records(make=mx.io.ImageRecordUInt8Iter))
    yield from _epoch(_records(make=mx.io.ImageRecordInt8Iter, mean_r=100.6, mean_g=10))


def images_are_resized():
    for method in 0, 1, 2, 3, 4, 9:
        yield from _epoch(_records(resize=25, inter_method=method), 1)
    # An image that is too small is enlarged once for each side.
    yield from _epoch(_records(data_shape=(3, 50, 90)), 2)
    yield from _epoch(_records(min_crop_size=28, max_crop_size=28), 1)


def a_mean_image_is_subtracted():
    mx.nd.save("mean.nd", {"mean_img": mx.nd.array(np.random.uniform(0, 255, (3, 20, 24)))})
    yield from _epoch(_records(mean_img="mean.nd", mean_r=50, mirror=True))


def labels_come_from_records_or_a_list():
    yield from _epoch(_records("boxes", label_width=3))
    Path("pets.lst").write_text("".join(f"{100 + i}\t{i / 2}\t{-i}\tphoto {i}.jpg\n" for i in range(10)))
    yield from _epoch(_records(path_imglist="pets.lst", label_width=2))


def parts_have_the_same_records():
    for index in {}, {"path_imgidx": DATA / "pets.idx"}:
        for part in range(3):
            iterator = _records(num_parts=3, part_index=part, batch_size=1, **index)
            yield [batch.label[0].asnumpy() for batch in iterator]


def the_python_iterator_reads_them_too():
    options = {"path_imgrec": str(DATA / "pets.rec"), "resize": 22, "mean": True, "std": True}
    yield from _epoch(mx.image.ImageIter(5, (3, 20, 20), **options), 0.02)


def rows_of_numbers_are_read():
    np.savetxt("data.csv", np.random.randint(-99, 99, (7, 6)), "%d", ",")
    np.savetxt("labels.csv", np.random.uniform(0, 9, (7, 2)), delimiter=",")
    options = {"data_csv": "data.csv", "batch_size": 3}
    yield from _epoch(mx.io.CSVIter(data_shape=(2, 3), label_csv="labels.csv", label_shape=(2,), **options))
    for dtype in "float32", "int32", "int64":
        yield from _epoch(mx.io.CSVIter(data_shape=6, dtype=dtype, **options))
    yield [batch.index for batch in mx.io.CSVIter(data_shape=6, **options)]


def records_are_packed_with_lists_of_labels():
    record = mx.recordio.pack(mx.recordio.IRHeader(0, [1.5, 2], 7, 0), b"body")
    yield record, mx.recordio.unpack(record)[0].label
