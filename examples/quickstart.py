"""Passes a non-contiguous NumPy array through mxbridge to JAX and back, with no copy.

Run it with `make demo`. exchange.py does the same with plain ctypes.
"""

import gc
import weakref

import jax.numpy as jnp
import mxbridge as mx
import numpy as np


def main() -> None:
    # mxbridge allocates, because JAX copies memory that is not aligned to 64 bytes.
    source = np.asarray(mx.arange(6).reshape(2, 3)).T
    owner = weakref.ref(source)

    ours = mx.from_dlpack(source)
    ours[0] += 100
    print(f"A transposed NumPy array, after mxbridge added 100 to its first row:\n{ours}\n")

    in_jax = jnp.from_dlpack(ours)
    # JAX's arrays are immutable, so this one is read-only.
    back = np.from_dlpack(mx.from_dlpack(in_jax))
    addresses = {
        "NumPy": source.ctypes.data,
        "-> mxbridge -> JAX": in_jax.unsafe_buffer_pointer(),
        "-> mxbridge -> NumPy": back.ctypes.data,
    }
    for stage, address in addresses.items():
        print(f"{stage:22}data at {address:#x}")
    assert len(set(addresses.values())) == 1 and back[0].tolist() == [100, 103] and not back.flags.writeable

    del source, ours, in_jax
    gc.collect()
    print(f"\nWhile the last of the chain lives, so does the first: {owner() is not None}")
    assert owner() is not None
    del back
    gc.collect()
    print(f"With the last one gone, the first is released: {owner() is None}")
    assert owner() is None


if __name__ == "__main__":
    main()
