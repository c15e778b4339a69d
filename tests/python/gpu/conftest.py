import pytest
from python.exchange_client import Client


@pytest.fixture
def peer():
    # Importing it loads the driver, which only the processes that run these checks have.
    from python.gpu.peer import Peer

    return Peer()


@pytest.fixture(scope="module")
def client(tvm_ffi_dir, tmp_path_factory):
    return Client(tvm_ffi_dir, tmp_path_factory.mktemp("exchange"))
