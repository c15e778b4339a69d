"""Trains a PyTorch embedding from two workers through a store, and checks it against plain PyTorch.

Each worker pulls only the rows that its batch names, and pushes its sparse gradient as it is. The store sums
the gradients and runs the optimizer. The first argument is the store's type. Where several processes share
the store, they divide the workers among them.
"""

import sys

import mxbridge as mx
import torch

ROWS, COLUMNS = 2000, 16
WORKERS, BATCH, STEPS, LEARNING_RATE = 2, 256, 60, 40.0

torch.manual_seed(0)
initial, truth = torch.randn(2, ROWS, COLUMNS)
batches = torch.randint(ROWS, (STEPS, WORKERS, BATCH))


def loss_of(table: torch.nn.Embedding, ids: torch.Tensor) -> torch.Tensor:
    return (table(ids) - truth[ids]).square().sum(1).mean()


def new_table(weight: torch.Tensor) -> torch.nn.Embedding:
    return torch.nn.Embedding.from_pretrained(weight.clone(), freeze=False, sparse=True)


def train_through(store: mx.kv.KVStore) -> torch.Tensor:
    store.init("table", mx.asarray(initial).tostype("row_sparse"))
    store.set_optimizer("sgd", learning_rate=LEARNING_RATE, rescale_grad=1 / WORKERS)
    # A worker's table starts as zeros: all that it knows comes from the store.
    tables = {worker: new_table(0 * initial) for worker in range(store.rank, WORKERS, store.num_workers)}
    rows = mx.sparse.zeros("row_sparse", (ROWS, COLUMNS))
    for step, batch in enumerate(batches):
        for worker, table in tables.items():
            store.row_sparse_pull("table", rows, row_ids=batch[worker])
            table.weight.data[torch.from_dlpack(rows.indices)] = torch.from_dlpack(rows.data)
            table.zero_grad()
            loss = loss_of(table, batch[worker])
            loss.backward()
            if worker == 0 and step % 10 == 0:
                print(f"step {step:2}: loss {loss.item():.3f}")
        store.push("table", [table.weight.grad for table in tables.values()])
    weight = torch.empty(ROWS, COLUMNS)
    store.pull("table", weight)
    return weight


def train_plainly() -> torch.Tensor:
    table = new_table(initial)
    optimizer = torch.optim.SGD(table.parameters(), LEARNING_RATE)
    for batch in batches:
        optimizer.zero_grad()
        loss_of(table, batch.flatten()).backward()
        optimizer.step()
    return table.weight.detach()


weight = train_through(mx.kv.create(sys.argv[1] if len(sys.argv) > 1 else "local"))
assert (weight - truth).square().mean() < (initial - truth).square().mean() / 20
torch.testing.assert_close(weight, train_plainly())
print("the weights match plain PyTorch's")
