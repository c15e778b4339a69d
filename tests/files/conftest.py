import pytest
from mxbridge.commands import main


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    def call(line, status=0):
        assert main(line.split()) == status
        captured = capsys.readouterr()
        assert not (captured.out if status else captured.err)
        return captured.err if status else captured.out

    return call
