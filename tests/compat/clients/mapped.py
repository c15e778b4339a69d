"""Imports MXNet, and makes sure of its library: after a wrong path, the frontend silently takes its own."""

import os
from pathlib import Path

import mxnet as mx

MAJOR = int(mx.__version__[0])

_wanted = Path(os.environ.get("MXNET_LIBRARY_PATH") or Path(mx.__file__).with_name("libmxnet.so"))
_lines = Path("/proc/self/maps").read_text().splitlines()
_found = {line.split(maxsplit=5)[5] for line in _lines if line.endswith("/libmxnet.so")}
assert _found == {str(_wanted.resolve())}, f"wanted {_wanted}, but {_found} is mapped"
