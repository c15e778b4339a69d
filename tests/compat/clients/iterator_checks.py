"""What iterators do on our library that cannot be compared with MXNet's. `mxbridge run -m pytest` runs this."""

import os
from pathlib import Path

import mxbridge
import numpy as np
import pytest
from mapped import mx

pytestmark = pytest.mark.usefixtures("in_empty_directory")

DATA = Path(os.environ["DATA_SETS"])
IDS = list(range(100, 110))
INDEXES = pytest.mark.parametrize("index", [{}, {"path_imgidx": DATA / "pets.idx"}], ids=["no index", "index"])


def records(path=DATA / "pets.rec", **options):
    return mx.io.ImageRecordIter(path_imgrec=path, **{"data_shape": (3, 20, 24), "batch_size": 4} | options)


def ids(iterator):
    found = [int(each) for batch in iterator for each in batch.index[: len(batch.index) - batch.pad]]
    iterator.reset()
    return found


def pixels(iterator):
    return np.concatenate([batch.data[0].asnumpy() for batch in iterator])


@pytest.mark.parametrize("batch_size", [1, 4, 5, 10, 23])
def test_every_epoch_has_every_sample_once(batch_size):
    for round_batch in True, False:
        iterator = records(batch_size=batch_size, round_batch=round_batch)
        assert ids(iterator) == ids(iterator) == IDS


def test_the_last_batch_is_filled_with_the_first_samples_or_with_zeros():
    rounded, plain = list(records()), list(records(round_batch=False))
    assert rounded[-1].index.tolist() == [108, 109, 100, 101]
    assert np.array_equal(rounded[-1].data[0][2:].asnumpy(), rounded[0].data[0][:2].asnumpy())
    assert plain[-1].pad == 2 and not plain[-1].data[0][2:].asnumpy().any() and plain[-1].data[0][:2].asnumpy().any()


@INDEXES
def test_a_shuffle_follows_its_seed_and_changes_with_each_epoch(index):
    iterator = records(shuffle=True, seed=3, **index)
    first, second = ids(iterator), ids(iterator)
    assert sorted(first) == sorted(second) == IDS and len({*map(tuple, [first, second, IDS])}) == 3
    assert ids(records(shuffle=True, seed=3, **index)) == first != ids(records(shuffle=True, seed=4, **index))


@INDEXES
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_parts_have_each_sample_once(index, shuffle):
    for parts in 2, 3, 5:
        found = [ids(records(num_parts=parts, part_index=part, shuffle=shuffle, **index)) for part in range(parts)]
        assert sorted(each for part in found for each in part) == IDS
    with pytest.raises(mx.MXNetError, match=r"part 99 of .*pets.rec has no samples"):
        records(num_parts=100, part_index=99, **index)


def test_a_part_never_starts_inside_a_record_that_holds_the_magic_number():
    magic, photo = (0xCED7230A).to_bytes(4, "little"), mxbridge.recordio.MXRecordIO(DATA / "pets.rec", "r").read()
    with mxbridge.recordio.MXRecordIO("split.rec", "w") as writer:
        for number in range(6):
            header = (0, np.frombuffer((magic + bytes(4)) * 300, "float32"), number, 0)
            writer.write(mxbridge.recordio.pack(header, mxbridge.recordio.unpack(photo)[1]))
    for shuffle in False, True:
        options = {"label_width": 600, "num_parts": 5, "shuffle": shuffle}
        assert sorted(each for i in range(5) for each in ids(records("split.rec", part_index=i, **options))) == [
            *range(6)
        ]


def test_a_directory_is_read_in_the_order_of_its_names():
    Path("all").mkdir()
    for name in "b.rec", "a.rec", ".hidden":
        Path("all", name).write_bytes((DATA / "pets.rec").read_bytes())
    assert ids(records("all")) == IDS * 2
    assert [each for part in range(3) for each in ids(records("all", num_parts=3, part_index=part))] == IDS * 2
    Path("all/a.rec").rename("a;b.rec")
    assert ids(records("all/b.rec;all;")) == ids(records("a;b.rec")) * 2 == IDS * 2


def test_random_crops_and_flips_are_parts_of_the_image():
    whole = pixels(records(data_shape=(3, 30, 40), batch_size=10))[0]
    crops = {(y, x): whole[:, y : y + 28, x : x + 37] for y, x in np.ndindex(3, 4)}
    candidates = {(place, step): crop[..., ::step] for place, crop in crops.items() for step in (1, -1)}
    iterator, seen = records(data_shape=(3, 28, 37), batch_size=10, rand_crop=True, rand_mirror=True), set()
    for _ in range(200):
        sample = pixels(iterator)[0]
        seen.add(next(key for key, candidate in candidates.items() if np.array_equal(candidate, sample)))
        iterator.reset()
    assert seen == candidates.keys()


def test_a_random_resized_crop_follows_its_seed():
    options = {"random_resized_crop": True, "min_random_area": 0.2, "min_aspect_ratio": 0.7, "max_aspect_ratio": 1.4}
    first, again, other = (pixels(records(seed_aug=seed, **options)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_missing_mean_image_is_made():
    plain, centered = pixels(records(batch_size=10)), pixels(records(batch_size=10, mean_img="mean.nd"))
    np.testing.assert_allclose(mx.nd.load("mean.nd")["mean_img"].asnumpy(), plain.mean(0), atol=1e-4)
    np.testing.assert_allclose(centered, plain - plain.mean(0), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"path": "none.rec"}, "none.rec: cannot open"),
        ({"path": DATA / "pets.idx"}, "expected a RecordIO file"),
        ({"path": DATA / "pets.idx", "shuffle": True}, "expected a RecordIO file"),
        ({"path_imgidx": DATA / "pets.rec"}, "pets.rec, line 2: expected a key and an offset"),
        ({"path_imglist": DATA / "pets.idx", "label_width": 2}, "line 1: expected an id and 2 labels"),
        ({"data_shape": (20, 24, 3)}, r"data_shape is \(20, 24, 3\)"),
        ({"data_shape": (4, 20, 24)}, "at offset 0: the image has 3 channels"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"label_width": 2}, "it has 1 labels, but label_width is 2"),
        ({"num_parts": 2, "part_index": 2}, "part_index is 2"),
        ({"resize": 10**6}, "too large"),
        ({"min_crop_size": 99, "max_crop_size": 99}, "max_crop_size is 99"),
        ({"max_rotate_angle": 10}, "max_rotate_angle .* lacks that augmentation"),
        ({"max_aspect_ratio": 0.2}, "only with random_resized_crop"),
        ({"dtype": "float16"}, "dtype is float16"),
    ],
)
def test_a_bad_option_or_file_is_named(options, words):
    with pytest.raises(mx.MXNetError, match=words):
        records(**options)


def test_a_damaged_record_stops_the_epoch_and_is_named():
    content, offset = bytearray((DATA / "pets.rec").read_bytes()), (DATA / "pets.idx").read_text().split()[11]
    Path("cut.rec").write_bytes(content[: int(offset) + 40])
    content[int(offset) + 32 : int(offset) + 40] = bytes(8)
    Path("damaged.rec").write_bytes(content)
    for name in "damaged.rec", "cut.rec":
        iterator = records(name, brightness=0.0, max_img_size=1e10)
        iterator.next()
        for _ in range(2):
            with pytest.raises(mx.MXNetError, match=f"{name}.*{offset}"):
                iterator.next()
        iterator.reset()
        assert iterator.next().index.tolist() == IDS[:4]


def rows(content, **options):
    Path("rows.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    iterator = mx.io.CSVIter(data_csv="rows.csv", data_shape=2, batch_size=1, **options)
    return pixels(iterator).tolist()


@pytest.mark.parametrize(
    "content",
    ["1,-2\n3,40", "\ufeff1,-2\r\n3,40\r\n", "1,-2\r3,40\r", '"1", -2.0\n\n,\n \n+3,4e1\n\n', "1,-2,\n3,40,\n"],
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_rows_are_read_as_programs_save_them(content, dtype):
    assert rows(content, dtype=dtype) == [[1, -2], [3, 40]]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("x,y\n1,2\n", {}, 'line 1: column 1 is "x".*no header'),
        ("1,2\n1;2\n", {}, 'line 2: column 1 is "1;2".*commas'),
        ("1,2\r\n\r\n,2\r\n", {}, 'line 3: column 1 is ""'),
        ("1,2\r1,2\r\r1,x", {}, "line 4: column 2"),
        ("1,2\n1,2,3\n", {}, r"line 2: the row has 3 numbers, but the shape \(2,\) needs 2"),
        ("1,2.5\n", {"dtype": "int32"}, 'column 2 is "2.5", which is no int32'),
        ("1,3000000000\n", {"dtype": "int32"}, "which is no int32"),
        ("1,2\n".encode("utf-16"), {}, "UTF-16"),
        ("\n", {}, "rows.csv has no samples"),
        ("1,2\n" * 3, {"label_csv": "two.csv"}, "two.csv ends after 2 rows, but rows.csv has more"),
        ("1,2\n", {"label_csv": "two.csv"}, "rows.csv ends after 1 rows, but two.csv has more"),
    ],
)
def test_a_bad_row_is_named(content, options, words):
    Path("two.csv").write_text("0\n1\n")
    with pytest.raises(mx.MXNetError, match=words):
        rows(content, **options)


def test_large_ids_stay_exact():
    assert rows(f"{2**62 + 1},-1", dtype="int64") == [[2**62 + 1, -1]]
