"""What tables do across ranks. Most checks are in the program that these tests launch."""

import re
import subprocess
import sys

import mxbridge as mx
import numpy as np
import pytest
from distributed.launch import HERE
from programs import ROOT, run

on_mpich = pytest.mark.parametrize("mpi", ["mpich"], indirect=True)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_share_a_table(job, ranks, tmp_path):
    assert job(ranks, "tables", env={"FOLDER": tmp_path}).count("checks passed") == ranks


def test_a_rank_that_is_killed_ends_the_job(job):
    program = (
        "import mxbridge as mx, os; t = mx.Table(1, sharded=True); t.rank and os.kill(os.getpid(), 9); t.lookup(1)"
    )
    job(2, ROOT / sys.executable, "-c", program, succeeds=False)


@on_mpich
def test_ranks_in_two_network_namespaces_send_each_id_and_row_once(mpi, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "ip", "link", "add", "type", "veth"], check=False).returncode:
        pytest.xfail("this system lets us make no network namespace")
    program = """
import numpy as np, mxbridge as mx
from tables.model import check_against_the_model
check_against_the_model(2, "adagrad", {}, sharded=True)
table = mx.Table(8, sharded=True)
for step in range(5):
    rows, lookup = table.forward(np.arange(500_000) % 100_000)
    table.update(lookup, rows)
"""
    over_tcp = {"MPIR_CVAR_NOLOCAL": 1, "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "wire", "LD_PRELOAD": ""}
    launcher = mpi.command(1)[:-2]
    printed = run(
        *isolated,
        HERE / "two_namespaces",
        *launcher,
        "--",
        sys.executable,
        "-c",
        program,
        env=mpi.environment() | over_tcp,
    )
    # For half of the distinct ids, each way: the id, its row and its gradient.
    needed = 5 * 50_000 * (8 + 2 * 32)
    assert all(needed * 0.98 < int(count) < needed * 1.07 for count in re.findall(r"\d+", printed)[-2:]), printed


@on_mpich
def test_the_example_reaches_the_same_weights_alone_and_on_two_ranks_and_resumes_on_three(job, tmp_path):
    pytest.importorskip("torch")
    example, tables = [ROOT / sys.executable, ROOT / "examples/embedding.py"], []
    alone = run(*example, 40, tmp_path / "alone")
    shared = job(2, *example, 20, tmp_path / "shared") + job(3, *example, 40, tmp_path / "shared")
    assert shared == alone and alone.count("loss") == 4
    for name in "alone", "shared":
        (table := mx.Table(16)).load_checkpoint(tmp_path / name)
        tables.append(table.state_dict())
    for name in tables[0]:
        np.testing.assert_allclose(tables[0][name], tables[1][name], rtol=0, atol=1e-5)


@on_mpich
def test_sharded_modules_train_inside_distributed_data_parallel(job, tmp_path):
    pytest.importorskip("torch")
    assert job(2, "modules", env={"FOLDER": tmp_path}).count("the same as one process") == 2
