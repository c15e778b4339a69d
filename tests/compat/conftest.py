from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from images.samples import photo, saved
from mxbridge import recordio
from PIL import Image

CLIENTS = Path(__file__).with_name("clients")


@dataclass(frozen=True)
class StandIn:
    """One of our two libmxnet.so, and the wheel whose library it replaces."""

    version: int
    library: Path
    wheel: object

    def python(self, *args, env=None):
        """Runs the wheel's frontend on our library."""
        return self.wheel.python(*args, env={"MXNET_LIBRARY_PATH": self.library, **(env or {})}, cwd=CLIENTS)

    def bundled_python(self, *args):
        return self.wheel.python(*args, env={"MXNET_LIBRARY_PATH": ""}, cwd=CLIENTS)


@pytest.fixture(scope="session")
def stand_ins(library_path, mxnet1, mxnet2):
    found = {}
    for version, wheel in {1: mxnet1, 2: mxnet2}.items():
        library = library_path.parent / f"mxbridge-compat/mxnet{version}/libmxnet.so"
        assert library.exists(), f"{library} is missing: run `make compat`"
        found[version] = StandIn(version, library, wheel)
    return found


@pytest.fixture(scope="session", params=[1, 2], ids=["mxnet1", "mxnet2"])
def stand_in(request, stand_ins):
    return stand_ins[request.param]


@pytest.fixture
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data_sets(tmp_path_factory):
    """The environment that names a folder of RecordIO files, each with ten images whose ids start at 100."""
    folder, turn = tmp_path_factory.mktemp("data"), Image.Exif()
    turn[0x112] = 6
    files = {
        "pets": lambda i: (i, saved(photo(30 + 3 * i, 40 - i, seed=i), "png" if i % 3 else "jpeg")),
        "alpha": lambda i: (i, saved(photo(channels=4, seed=i), "png")),
        "turned": lambda i: (i, saved(photo(seed=i), exif=turn)),
        "boxes": lambda i: (np.array([i, 0.5, -i]), saved()),
    }
    for name, make in files.items():
        with recordio.MXIndexedRecordIO(folder / f"{name}.idx", folder / f"{name}.rec", "w") as writer:
            for i in range(10):
                label, content = make(i)
                writer.write_idx(100 + i, recordio.pack((0, label, 100 + i, 0), content))
    return {"DATA_SETS": folder}
