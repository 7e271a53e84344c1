"""The targets, learned models, channels, objects and volumes of the sweep: each one's input, call and peers.

No constant of gpuseg was chosen on these drawn scenes. Their objects have the same size in every picture.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage

import gpuseg

from . import forest, objects, scenes
from .mask_peers import grabcut, grey
from .peers import Peer

TILE = 512  # A scene is drawn with this side, and then cut or mirrored.
CHANNEL_NAMES = "blue", "green", "red", "edge", "nir"
PIXEL_SIZE = 0.0005  # in millimetres

Draw = Callable[[int, int], np.ndarray]  # It takes the number of images and their side.


class Feature(NamedTuple):
    name: str
    draw: Draw
    call: Callable[[Any, str], Any]  # It takes a batch and a device.
    peers: Sequence[Peer]  # Each is called on one image, or on one volume.
    flags: str = ""  # of `gpuseg segment`, which is timed too if there are any
    truth: Draw | None = None  # the right masks, where those of gpuseg and of the peer differ
    is_volume: bool = False


@cache
def shapes(kind: str) -> np.ndarray:
    """The (N_PICTURES, TILE, TILE) truth of "discs", "strokes" or "patches"."""
    if kind == "discs":
        centres = np.random.default_rng(20).random((scenes.N_PICTURES, TILE, TILE)) < 8e-4
        return np.stack([ndimage.distance_transform_edt(~each) < 9 for each in centres])
    if kind == "strokes":
        field = ndimage.gaussian_filter(scenes.smooth_noise(TILE, 21, 2), (0, 5, 5))
        return abs(field % 2 - 1) < 1.5 * np.hypot(*np.gradient(field, axis=(1, 2)))
    return ndimage.gaussian_filter(scenes.smooth_noise(TILE, 22, 0.8), (0, 4, 4)) > 0.2


@cache
def painted(kind: str, inside: tuple[int, ...], outside: tuple[int, ...]) -> np.ndarray:
    """The shapes in one colour on another, blurred, unevenly lit and noisy."""
    cover = ndimage.gaussian_filter(shapes(kind).astype(np.float32), (0, 0.7, 0.7))[..., None]
    light = np.linspace(0.7, 1.1, TILE, dtype=np.float32)[:, None]
    pixels = (np.float32(outside) + cover * np.subtract(inside, outside, dtype=np.float32)) * light
    pixels += 3 * np.random.default_rng(23).standard_normal(pixels.shape, np.float32)
    return pixels.clip(0, 255).astype(np.uint8).squeeze()


def cut(tiles: np.ndarray, count: int, side: int) -> np.ndarray:
    """`count` squares from different places of the tiles, which are mirrored if they are too small."""
    extra = 0, max(side - TILE, 0)
    tiles = np.pad(tiles[:count], [(0, 0), extra, extra, (0, 0)][: tiles.ndim], "symmetric")
    corners = np.random.default_rng(24).integers(0, tiles.shape[1] - side + 1, (count, 2))
    return np.stack([tiles[i % len(tiles), y : y + side, x : x + side] for i, (y, x) in enumerate(corners)])


def scene(kind: str, inside: tuple[int, ...], outside: tuple[int, ...]) -> Draw:
    return lambda count, side: cut(painted(kind, inside, outside), count, side)


def truth_of(kind: str) -> Draw:
    return lambda count, side: cut(shapes(kind), count, side)


def resized(draw: Callable[[int], np.ndarray], count: int, side: int) -> np.ndarray:
    """For a subject, which grows with its picture."""
    pictures = draw(TILE)
    few = [cv2.resize(each.view(np.uint8), (side, side)) for each in pictures[:count]]
    return np.stack(few).view(pictures.dtype)[np.arange(count) % len(few)]


@cache
def pores(side: int) -> np.ndarray:
    return objects.touching_balls(side)


def rock(side: int) -> np.ndarray:
    noise = np.random.default_rng(25).integers(0, 6000, (side,) * 3, np.uint16)
    return noise + np.where(pores(side), np.uint16(8000), np.uint16(28_000))


def cube(draw: Callable[[int], np.ndarray]) -> Draw:
    """One volume, with about as many voxels as the images would have pixels."""
    return lambda count, side: draw(max(round((count * side**2) ** (1 / 3)), 20))[None]


def otsu(image: np.ndarray, bright: bool = True) -> np.ndarray:
    return cv2.threshold(image, 0, 1, cv2.THRESH_OTSU | (0 if bright else cv2.THRESH_BINARY_INV))[1]


def otsu_of_mix(weights: tuple[float, float, float], image: np.ndarray) -> np.ndarray:
    return otsu(cv2.transform(image, np.array([[*weights, 128]])))


def local_mean(image: np.ndarray) -> np.ndarray:
    return cv2.adaptiveThreshold(image, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 31, 12)


def ndvi_above(image: np.ndarray) -> np.ndarray:
    nir, red = (cv2.extractChannel(image, c).astype(np.float32) for c in (4, 2))
    return (nir - red) / (nir + red) > 0.4


def contour_table(mask: np.ndarray) -> list[Any]:
    """The moments, box, perimeter and convex hull of each object's outline."""
    return [
        (cv2.moments(c), cv2.boundingRect(c), cv2.arcLength(c, True), cv2.contourArea(cv2.convexHull(c)))
        for c in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    ]


def scipy_table(mask: np.ndarray) -> list[Any]:
    """The boxes, sizes and sums of coordinates of a volume's objects."""
    labels = ndimage.label(mask, np.ones((3, 3, 3)))[0]
    members = labels[mask]
    return [ndimage.find_objects(labels), *(np.bincount(members, each) for each in (None, *mask.nonzero()))]


LEAVES, FRUIT = scene("patches", (80, 135, 60), (130, 110, 90)), scene("discs", (190, 45, 35), (65, 115, 60))
NUCLEI, PAGE = scene("discs", (140,), (25,)), scene("strokes", (60,), (205,))
TISSUE = scene("discs", (90, 60, 150), (225, 170, 205))
BANDS = scene("patches", (30, 70, 30, 120, 200), (80, 95, 110, 120, 135))


@cache
def learned() -> gpuseg.Model:
    """With only two classes, `fit` might choose a target and no classifier."""
    return gpuseg.fit(list(TISSUE(2, 128)), truth=list(_three_classes()), device="cpu")


@cache
def _forest() -> forest.Forest:
    return forest.Forest(TISSUE(2, 128), _three_classes() + 1, 1)


def _three_classes() -> np.ndarray:
    return truth_of("discs")(2, 128) * (1 + (TISSUE(2, 128)[..., 2] > 135)).astype(np.uint8)


def with_names(images: Any) -> list[gpuseg.Picture]:
    return [gpuseg.Picture(image, -1, channel_names=CHANNEL_NAMES) for image in images]


def target(find: str, draw: Draw, truth: Draw, peer: Peer, guessed: bool = False) -> Feature:
    sought = "auto" if guessed else find
    return Feature(
        f"`segment` guessing on {find}" if guessed else f"`segment(find={find!r})`",
        draw,
        lambda images, device: gpuseg.segment(images, sought, device=device).mask,
        [peer],
        f"--find {sought}",
        truth,
    )


def features() -> list[Feature]:
    discs, strokes, patches = map(truth_of, ("discs", "strokes", "patches"))
    bright, dark = (Peer("OpenCV Otsu", lambda x, up=up: otsu(grey(x), up)) for up in (True, False))
    excess_green = Peer("OpenCV excess green and Otsu", partial(otsu_of_mix, (-0.5, 1, -0.5)))
    excess_red = Peer("OpenCV excess red and Otsu", partial(otsu_of_mix, (0.7, -0.5, 0)))
    adaptive = Peer("OpenCV adaptiveThreshold", local_mean)
    photograph, its_subject = partial(resized, scenes.colour), partial(resized, scenes.masks)
    return [
        target("vegetation", LEAVES, patches, excess_green),
        target("red", FRUIT, discs, excess_red),
        target("ink", PAGE, strokes, adaptive),
        target("lines", scene("strokes", (95,), (140,)), strokes, adaptive),
        target("cells", NUCLEI, discs, bright),
        target("particles", scene("discs", (70,), (190,)), discs, dark),
        target("stain", TISSUE, discs, dark),
        target("subject", photograph, its_subject, Peer("OpenCV GrabCut", grabcut, 128)),
        target("vegetation", LEAVES, patches, excess_green, guessed=True),
        target("cells", NUCLEI, discs, bright, guessed=True),
        Feature(
            "`predict` of a learned model",
            TISSUE,
            lambda images, device: learned().predict(images, device=device).mask,
            [Peer(forest.NAME, lambda x: _forest().mask(x), 128)],
            "--model MODEL",
        ),
        Feature(
            "`threshold(at=...)`",
            NUCLEI,
            lambda images, device: gpuseg.threshold(images, at=70, device=device).mask,
            [Peer("NumPy", lambda x: x > 70), Peer("OpenCV", lambda x: cv2.threshold(x, 70, 1, 0))],
            "--at 70",
        ),
        Feature(
            "`threshold` of a `channel`",
            BANDS,
            lambda images, device: [
                result.mask
                for result in gpuseg.threshold([p.channel("nir") for p in with_names(images)], device=device)
            ],
            [Peer("OpenCV Otsu", lambda x: otsu(cv2.extractChannel(x, 4)))],
            "--channel 5 --method threshold",
        ),
        Feature(
            "`threshold(at=...)` of a `normalized_difference`",
            BANDS,
            lambda images, device: [
                result.mask
                for result in gpuseg.threshold(
                    [p.normalized_difference("nir", "red") for p in with_names(images)], at=0.4, device=device
                )
            ],
            [Peer("NumPy", ndvi_above)],
            "--index 5,3 --at 0.4",
        ),
        Feature(
            "`split`",
            discs,
            lambda masks, device: gpuseg.split(masks, device=device),
            [Peer("OpenCV watershed", partial(objects.opencv_watershed, distance=5))],
            "--at 70 --split",
        ),
        Feature(
            "`regions` with units",
            discs,
            lambda masks, _: gpuseg.regions(masks, pixel_size=PIXEL_SIZE),
            [Peer("OpenCV contours", contour_table)],
            f"--at 70 --regions --pixel-size {PIXEL_SIZE}",
        ),
        Feature(
            "`segment` of a 16-bit volume",
            cube(rock),
            lambda volumes, device: gpuseg.segment(volumes, volume=True, device=device).mask,
            [Peer("OpenCV Otsu", lambda x: otsu(x.reshape(len(x), -1), False).reshape(x.shape))],
            "--volume",
            cube(pores),
            is_volume=True,
        ),
        Feature(
            "`split` of a volume",
            cube(pores),
            lambda masks, device: gpuseg.split(masks, volume=True, device=device),
            [Peer("scikit-image watershed", partial(objects.skimage_watershed, distance=5), 256)],
            is_volume=True,
        ),
        Feature(
            "`regions` of a volume, with units",
            cube(pores),
            lambda masks, _: gpuseg.regions(masks, volume=True, pixel_size=PIXEL_SIZE),
            [Peer("SciPy", scipy_table)],
            is_volume=True,
        ),
    ]
