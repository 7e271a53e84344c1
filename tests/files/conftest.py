import numpy as np
import pytest


@pytest.fixture
def rgb():
    """Noise of odd sides, so that any rotation, shift or swap of channels shows."""
    return np.random.default_rng(0).integers(0, 256, (21, 35, 3), dtype=np.uint8)


@pytest.fixture
def grey(rgb):
    return rgb[..., 0].copy()


@pytest.fixture
def stack():
    return np.random.default_rng(1).integers(0, 4096, (3, 21, 35), dtype=np.uint16)


@pytest.fixture
def path(tmp_path):
    """No extension: the format must come from the content."""
    return tmp_path / "image"
