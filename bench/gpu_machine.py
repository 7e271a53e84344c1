"""Print the GPU's name and the versions of the libraries, or the reason why no GPU can be used."""

from gpuseg.backends import selection

from .harness import hardware

PEERS = "jax", "torch", "cucim-cu12", "cucim-cu13", "flash-kmeans"


def describe() -> str:
    device = selection.choose("cuda", 0, "grey").device
    import cupy

    major, minor = divmod(cupy.cuda.runtime.driverGetVersion(), 1000)
    return "; ".join([f"Run on {device}", *hardware(PEERS), f"a driver for CUDA {major}.{minor // 10}"])


if __name__ == "__main__":
    try:
        print(describe())
    except selection.DeviceError as error:
        raise SystemExit(str(error)) from None
