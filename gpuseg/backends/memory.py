"""Free the memory that CuPy keeps for reuse on GPUs."""

from . import selection


def free_gpu_memory() -> int:
    """Return to the driver the GPU memory and pinned host memory that CuPy keeps for gpuseg's next call.

    Arrays and results that are still referred to stay as they are. With no GPU in use, this does nothing.

    Returns
    -------
    The bytes of GPU memory that were freed.
    """
    return sum(gpu.free_memory_pools() for gpu in selection.gpus_in_use())
