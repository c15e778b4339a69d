"""The header that `recordio.pack` puts in front of a record."""

import math
import numbers
import struct
from typing import Any

from mxbridge.errors import MXNetValueError

HEADER = struct.Struct("<IfQQ")
"""The count of labels that follow, the label if none do, and two ids."""

# Up to these magnitudes, float32 and float64 hold every whole number.
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53
# Any 8 bytes can be read as an id, so only an id below this bound suggests that a record has a header.
_LIKELY_IDS = 2**40


def check_label(label: Any) -> None:
    """Refuses a label that float32 would turn into another whole number, or into infinity."""
    label = int(label) if isinstance(label, numbers.Integral) else float(label)
    if abs(label) <= _EXACT_IN_FLOAT32:
        return
    try:
        (stored,) = struct.unpack("<f", struct.pack("<f", float(label)))
    except OverflowError:
        stored = math.inf
    # A float above 2**53, such as 1e30, has no fraction only because it lacks the precision. It may be rounded.
    is_whole = isinstance(label, int) or (label.is_integer() and abs(label) <= _EXACT_IN_FLOAT64)
    if stored != label and (is_whole or math.isinf(stored)):
        raise MXNetValueError(
            f"the label {label} would be read back as {stored:.0f}, since labels are stored as float32; "
            "put the number in id2 or in the record's bytes"
        )


def encode_labels(labels: Any) -> bytes:
    import numpy as np

    with np.errstate(over="ignore"):
        stored = np.asarray(labels, dtype="<f4")
    is_large = np.abs(stored) >= _EXACT_IN_FLOAT32
    if is_large.any():
        # The object dtype keeps all digits of integers that are mixed with floats.
        for label in np.asarray(labels, dtype=object)[is_large]:
            check_label(label)
    return stored.tobytes()


def id_of(record: bytes, *, is_expected: bool = False) -> int | None:
    """The id in a record's header, or None if it seems to have no header."""
    if len(record) < HEADER.size:
        return None
    labels, _, id, id2 = HEADER.unpack_from(record)
    is_header = HEADER.size + 4 * labels <= len(record) and (is_expected or max(id, id2) < _LIKELY_IDS)
    return int(id) if is_header else None
