"""Arrays in shared memory, which `multiprocessing` passes to another process without a copy."""

from mxbridge._context import Context


def cpu_shared(device_id: int = 0) -> Context:
    """Host memory that other processes can map. The id is only a label."""
    return Context("cpu_shared", device_id)
