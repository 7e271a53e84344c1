"""Real torch tensors on a real GPU, taken while torch is still making them on a side stream."""

from contextlib import nullcontext

import numpy as np
import pytest

import gpuseg
from bench import scenes

pytestmark = pytest.mark.large
SIDE = 256


@pytest.fixture
def torch(cuda):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch cannot use the GPU")
    return torch


def late(torch, tensor):
    """A copy that holds zeros until the current stream has done a long task."""
    copy, square = torch.zeros_like(tensor), torch.zeros(4096, 4096, device="cuda")
    torch.cuda.synchronize()
    for _ in range(50):
        square = square @ square
    return copy.copy_(tensor)


@pytest.mark.parametrize("cupy_stream", ["default", "own"])
@pytest.mark.parametrize("device_name", ["auto", "cpu"])
@pytest.mark.parametrize(
    "draw", [scenes.grey, scenes.floats, scenes.colour], ids=["grey", "floats", "colour"]
)
def test_tensors_on_a_side_stream_are_waited_for(cuda, torch, draw, device_name, cupy_stream):
    images, roi = draw(SIDE), np.tri(SIDE, dtype=bool)
    expected = gpuseg.kmeans(images, 3, roi=roi, device="cpu").labels
    tensor, region = (torch.as_tensor(each, device="cuda") for each in (images, roi))
    stream = cuda.cuda.Stream(non_blocking=True) if cupy_stream == "own" else nullcontext()
    with torch.cuda.stream(torch.cuda.Stream()), stream:
        for _ in range(2):  # the first round compiles, which takes long enough to hide a race
            result = gpuseg.kmeans(late(torch, tensor), 3, roi=region, device=device_name)
            labels = torch.from_dlpack(result.labels)
            assert labels.is_cuda
            np.testing.assert_array_equal(labels.cpu().numpy(), expected)


def test_a_channels_first_tensor_that_wants_gradients_is_taken(torch):
    images = np.ascontiguousarray(np.moveaxis(scenes.colour(SIDE), -1, 1) / np.float32(255))
    tensor = torch.as_tensor(images, device="cuda").requires_grad_()
    with torch.cuda.stream(torch.cuda.Stream()):
        mask = torch.from_dlpack(gpuseg.kmeans(late(torch, tensor), channel_axis=1).mask).cpu().numpy()
    np.testing.assert_array_equal(mask, gpuseg.kmeans(images, channel_axis=1, device="cpu").mask)
