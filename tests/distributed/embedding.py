"""A rank that runs the embedding example, and then runs it again alone with both halves of the data."""

import runpy
import sys

import mxbridge as mx
import torch
from distributed.launch import ROOT
from distributed.rank import say

if __name__ == "__main__":
    sys.argv[1:] = ["dist_sync"]
    example = runpy.run_path(str(ROOT / "examples/embedding.py"))
    assert mx.kv.create("dist_sync").num_workers == 2
    assert torch.equal(example["weight"], example["train_through"](mx.kv.create("local")))
    say("the same bits as one process")
