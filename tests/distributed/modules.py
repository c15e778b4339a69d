"""A rank that trains two sharded modules and a dense layer, and then the same model alone on the joined batches."""

import os

import mxbridge as mx
import torch
from distributed.rank import say
from mxbridge.torch import Embedding, EmbeddingBag


class Model(torch.nn.Module):
    def __init__(self, seed, **arguments):
        super().__init__()
        self.words = Embedding.from_pretrained(torch.randn(30, 4, generator=torch.manual_seed(seed)), **arguments)
        self.bags, self.head = (
            EmbeddingBag(None, 4, optimizer="adagrad", epsilon=0.01, **arguments),
            torch.nn.Linear(4, 1),
        )

    def forward(self, ids):
        return self.head(self.words(ids[:, 0]) * self.bags(ids << 40) + self.words(ids[:, 1])).square().sum()


def train(model, share, scale):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(4):
        optimizer.zero_grad()
        ids = share(step, torch.randint(30, (8, 3), generator=torch.manual_seed(step)))
        (scale * model(ids)).backward()
        optimizer.step()


if __name__ == "__main__":
    rank = mx.kv.create("dist_sync").rank
    torch.distributed.init_process_group("gloo", f"file://{os.environ['FOLDER']}/gloo", rank=rank, world_size=2)
    shared, alone = (
        Model(rank, sharded=True, mean_over_ranks=True, learning_rate=0.05),
        Model(0, mean_over_ranks=True, learning_rate=0.05),
    )
    # In the first step, rank 0 has no ids. Gradients are averaged, so each rank's loss counts twice.
    train(torch.nn.parallel.DistributedDataParallel(shared), lambda step, ids: ids.tensor_split([2 * step])[rank], 2)
    train(alone, lambda step, ids: ids, 1)
    torch.testing.assert_close(shared.state_dict(), alone.state_dict())
    torch.distributed.destroy_process_group()
    say("the same as one process")
