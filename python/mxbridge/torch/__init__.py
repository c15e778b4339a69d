"""PyTorch's embedding modules over a `mxbridge.Table`, which trains its own rows in `backward`.

This is the only part of mxbridge that imports PyTorch.
"""

from mxbridge.torch._modules import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag"]

# Pickles then name no private module.
Embedding.__module__ = EmbeddingBag.__module__ = __name__
