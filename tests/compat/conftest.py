from dataclasses import dataclass
from pathlib import Path

import pytest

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
