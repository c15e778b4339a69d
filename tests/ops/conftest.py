import pytest
from ops.client import Library


@pytest.fixture(scope="session")
def mx(library_path):
    return Library(library_path)


@pytest.fixture(scope="session")
def reference(mxnet2):
    return Library(mxnet2.library)
