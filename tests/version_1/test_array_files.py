"""Array files that version 0.1.0 wrote. `samples.py` says what they hold."""

import mxbridge as mx
import pytest
from version_1.samples import ARRAY_FILES, DATA, described

each_file = pytest.mark.parametrize("name", ARRAY_FILES)


@each_file
def test_a_file_loads_with_the_same_names_and_bits(name):
    assert described(mx.load(DATA / name)) == described(ARRAY_FILES[name])
    assert described(mx.load_frombuffer((DATA / name).read_bytes())) == described(ARRAY_FILES[name])


@each_file
def test_a_reader_gives_each_array_and_skips_none(name):
    expected = ARRAY_FILES[name]
    with mx.files.Reader(DATA / name) as reader:
        found = {info.name: array for info, array in zip(reader.infos, reader, strict=True)}
        assert described(found if isinstance(expected, dict) else list(reader)) == described(expected)
        assert not reader.skipped and not reader.ignored
