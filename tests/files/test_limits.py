"""Each limit on a file's list. What passes one is refused with little memory, and what meets it is read."""

import json
import struct
import sys
import zipfile
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
from files.samples import MATRIX, assert_raises, encoded, npy, npy_file, params_file, safetensors_file, zipped
from mxbridge.files import ArrayInfo, Reader, Writer
from programs import run

MIB = 1 << 20

# Lists a file with only so many MiB of address space to spare.
CAPPED = r"""
import re, resource, sys
import mxbridge.files
used = 1024 * int(re.search(r"VmSize:\s*(\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_AS, (used + (int(sys.argv[1]) << 20),) * 2)
try:
    print(len(mxbridge.files.Reader("a")), "arrays")
except mxbridge.MXNetError as error:
    print(error)
"""


def listed(content, spare_mib=32, length=None):
    """Zeros that take no room on the disk pad the file to `length`."""
    with open("a", "wb") as file:
        file.write(content)
        file.truncate(length)
    output = run(sys.executable, "-c", CAPPED, spare_mib)
    assert len(output) < 1000
    return output


def params_start(count):
    return struct.pack("<3Q", 0x112, 0, count)


def zip64_end(count, start, offset):
    """The three records that end a zip64 archive, at `offset`, whose directory is at `start`."""
    record = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, count, count, offset - start, start)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, offset, 1)
    return record + locator + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *[0xFFFF] * 2, *[0xFFFFFFFF] * 2, 0)


def one_tensor(shape):
    return safetensors_file(f'{{"a":{{"dtype":"U8","shape":[{shape}],"data_offsets":[0,1]}}}}', b"x")


def test_a_file_has_at_most_2_to_the_24_arrays_or_members():
    assert "at most 16777216 arrays, but found 16777217" in listed(params_start(2**24 + 1), length=1 << 30)
    assert "at most 16777216 members" in listed(b"PK\3\4" + zip64_end(2**24 + 1, 4, 4))


def test_a_count_that_the_bytes_do_not_bear_out_costs_no_memory():
    with open("a", "wb") as file:
        file.write(b"PK\3\4")
        file.seek(1 << 30)
        file.write(zip64_end(2**24, 2**25, 1 << 30))
    assert "expected a zip archive's directory" in run(sys.executable, "-c", CAPPED, 32)


def test_a_zip_archive_with_many_ends_is_read_once():
    def bytes_read():
        return int(Path("/proc/thread-self/io").read_text().split()[1])

    archive = zipped(*[(f"{number}.npy", npy((0,))) for number in range(300)])
    miscounted = archive[-22:-14] + struct.pack("<2H", 301, 301) + archive[-10:]
    size = Path("a").write_bytes(archive[:-22] + miscounted * 300)
    before = bytes_read()
    assert_raises(ValueError, "at offset", Reader, "a")
    assert bytes_read() - before < 3 * size


def test_a_params_file_has_at_most_65536_none_arrays():
    assert listed(params_start(2**16), 64, 24 + 4 * 2**16 + 8) == "65536 arrays\n"
    assert "at most 65536 none arrays" in listed(params_start(2**24), 64, 1 << 30)
    assert_raises(ValueError, "at most 65536 none", Writer, "b", [ArrayInfo(None, None, (), "undefined")] * (2**16 + 1))


def test_a_params_name_has_at_most_16_mib():
    mx.save("b", {"x" * 2**24: MATRIX})
    assert list(mx.load("b")) == ["x" * 2**24]
    assert_raises(ValueError, "at most 16777216 bytes", mx.save, "b", {"x" * (2**24 + 1): MATRIX})
    start = params_file([encoded(MATRIX, 2)])[:-8]
    assert "at most 16777216 bytes" in listed(start + struct.pack("<2Q", 1, 1 << 29), length=1 << 30)
    assert "contains a NUL" in listed(start + struct.pack("<2Q", 1, 2**24), length=1 << 30)


@pytest.mark.parametrize("format", mx.files.FORMATS)
def test_a_shape_in_a_file_has_at_most_64_axes(format):
    mx.save("b", mx.ones((1,) * 64), format)
    assert Reader("b")[0].ndim == 64
    too_many = {
        "params": params_file([struct.pack("<Iii", 0xF993FAC9, 0, 65)]),
        "npy": npy((1,) * 65, bytes(4)),
        "npz": zipped(("a.npy", npy((1,) * 65, bytes(4)))),
        "safetensors": one_tensor(",".join("1" * 65)),
    }
    assert_raises(ValueError, "65.* 64|64.* 65", mx.load_frombuffer, too_many[format])


def test_a_safetensors_entry_has_at_most_64_kib():
    assert "the limits are 65536 bytes and 64 axes" in listed(one_tensor("1," * 8 * MIB + "1"))


def test_safetensors_metadata_has_at_most_65536_keys():
    metadata = dict.fromkeys(map(str, range(2**16)), "")
    mx.save("b.safetensors", {}, metadata=metadata)
    assert Reader("b.safetensors").metadata == metadata
    with pytest.raises(ValueError, match="more than 65536 keys"):
        mx.save("b.safetensors", {}, metadata=metadata | {"one more": ""})
    header = json.dumps({"__metadata__": dict.fromkeys(range(2**20), "")})
    assert "more than 65536 keys" in listed(safetensors_file(header))


def test_a_npy_header_has_at_most_10000_bytes():
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (0,), 'x': [[[" + "1," * 4900 + "]]]}"
    members = [(f"{number}.npy", npy_file(header.ljust(9999))) for number in range(200)]
    assert listed(zipped(*members, method=zipfile.ZIP_DEFLATED)) == "200 arrays\n"
    assert "at most 10000 bytes" in listed(npy_file(header.ljust(10_000)))


@pytest.mark.parametrize("format", ["params", "npz", "safetensors"])
def test_listing_takes_about_a_kib_for_each_array(format):
    mx.save("b", dict.fromkeys(map(str, range(20_000)), mx.asarray(np.zeros(1))), format)
    assert listed(Path("b").read_bytes(), 24) == "20000 arrays\n"


LOAD_UNDER_RISING_CAPS = r"""
import re, resource
import mxbridge.files
used = 1024 * int(re.search(r"VmSize:\s*(\d+)", open("/proc/self/status").read())[1])
for spare_mib in range(8, 1000, 4):
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare_mib << 20), resource.RLIM_INFINITY))
    try:
        print(len(mxbridge.files.load("a")))
        break
    except MemoryError:
        print("no memory")
"""


def test_a_load_of_more_arrays_than_fit_in_memory_is_an_error():
    Path("a").write_bytes(params_file([encoded(np.zeros(0, "float32"), 2)] * 70_000))
    *failures, count = run(sys.executable, "-c", LOAD_UNDER_RISING_CAPS).splitlines()
    assert failures and count == "70000"


def test_a_record_in_several_pieces_is_under_512_mib_too():
    def piece(role, length):
        return struct.pack("<2I", 0xCED7230A, role << 29 | length)

    Path("a.rec").write_bytes(piece(1, 4) + b"abcd" + piece(3, 2**29 - 8))
    with open("a.rec", "rb") as file:
        for source in ("a.rec", file):
            assert_raises(ValueError, "a record of under 512 MiB", mx.recordio.MXRecordIO(source, "r").read)
