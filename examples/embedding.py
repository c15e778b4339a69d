"""A recommender on hashed 64-bit ids. Any number of ranks share out its table and each batch, and train it alike.

python embedding.py 40 alone.safetensors                 # trains up to step 40, and saves
mpiexec -n 2 python embedding.py 20 shared.safetensors
mpiexec -n 3 python embedding.py 40 shared.safetensors   # resumes, and reaches the same weights
"""

import contextlib
import hashlib
import sys

import mxbridge as mx
import torch
from mxbridge.torch import EmbeddingBag

USERS, FILMS, GENRES, BATCH = 200, 100, 8, 512
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 40
checkpoint = sys.argv[2] if len(sys.argv) > 2 else None


def hashed(kind: str, count: int) -> torch.Tensor:
    digests = (hashlib.blake2b(f"{kind} {number}".encode(), digest_size=8).digest() for number in range(count))
    return torch.tensor([int.from_bytes(digest, "little", signed=True) for digest in digests])


def ratings(step: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """A batch of made-up data, in which each user likes half of the genres. A film is its own id and its genre's."""
    random = torch.Generator().manual_seed(step)
    user, film = (torch.randint(count, (BATCH,), generator=random) for count in (USERS, FILMS))
    likes = (user + film % GENRES) % GENRES < GENRES // 2
    return user_ids[user, None], torch.stack([film_ids[film], genre_ids[film % GENRES]], 1), likes.float()


user_ids, film_ids, genre_ids = hashed("user", USERS), hashed("film", FILMS), hashed("genre", GENRES)
ranks = mx.kv.create("dist_sync")
embed = EmbeddingBag(None, 16, mode="sum", sharded=True, init_std=0.1, optimizer="rowwise_adagrad", learning_rate=0.1)
if checkpoint:
    with contextlib.suppress(FileNotFoundError):
        embed.load_checkpoint(checkpoint)

for step in range(embed.table.steps, steps):
    users, films, likes = (part.tensor_split(ranks.num_workers)[ranks.rank] for part in ratings(step))
    scores = (embed(users) * embed(films)).sum(1)
    # Gradients are summed over the ranks, so each divides by the size of the whole batch.
    loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, likes, reduction="sum") / BATCH
    loss.backward()  # This also updates the table.
    ranks.allreduce(loss := loss.detach())
    if ranks.rank == 0 and step % 10 == 9:
        print(f"step {step + 1}: loss {loss.item():.3f}")

if checkpoint:
    embed.save_checkpoint(checkpoint)
users, films, likes = ratings(steps)
embed.eval()
assert (((embed(users) * embed(films)).sum(1) > 0) == likes).float().mean() > 0.9 or steps < 20
