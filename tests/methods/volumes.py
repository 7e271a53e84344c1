"""Drawn volumes, each with its true mask and the voxels that count."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial


class Drawn(NamedTuple):
    pixels: np.ndarray
    truth: np.ndarray
    field: np.ndarray | None = None

    @property
    def share(self):
        return self.truth.mean() if self.field is None else self.truth[self.field].mean()


def spheres(shape, count, radii, seed=0, within=None, z_scale=1):
    """The labels of spheres that touch neither each other nor the border. Planes are `z_scale` apart."""
    random, labels, placed = np.random.default_rng(seed), np.zeros(shape, int), []
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    while len(placed) < count:
        radius = random.uniform(*radii)
        centre = random.uniform(radius + 3, np.multiply(shape, (z_scale, 1, 1)) - radius - 3)
        is_within = within is None or np.hypot(*(centre[1:] - np.divide(shape[1:], 2))) + radius + 3 < within
        if is_within and all(np.linalg.norm(centre - other) > radius + its + 4 for other, its in placed):
            placed.append((centre, radius))
            distances = (z * z_scale - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2
            labels[distances <= radius**2] = len(placed)
    return labels


def packing(share, shape):
    """Balls that overlap a little, on a jittered cubic lattice, and fill this share."""
    random = np.random.default_rng(0)
    centres = np.mgrid[tuple(slice(0, n + 16, 16) for n in shape)].reshape(3, -1).T
    tree = spatial.KDTree(centres + random.uniform(-2, 2, centres.shape))
    distances = tree.query(np.indices(shape).reshape(3, -1).T)[0].reshape(shape)
    return distances < np.quantile(distances, share)


def scanned(solid, noise=0.06, blur=0.7, seed=0):
    """16 bits, in which air is 10,000 and solid 30,000. `noise` is a share of that contrast."""
    values = ndimage.gaussian_filter(solid.astype(np.float32), blur)
    values += np.random.default_rng(seed).normal(0, noise, solid.shape)
    return (10_000 + 20_000 * values).clip(0, 65535).astype(np.uint16)


def pores(noise=0.06, blur=0.7, count=28, shape=(64, 96, 96)):
    truth = spheres(shape, count, (4, 8)) > 0
    return Drawn(scanned(~truth, noise, blur), truth)


def grains(porosity, shape, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3, mode="wrap")
    return field < np.quantile(field, porosity)


def sandstone(porosity=0.4, noise=0.06):
    """One plane is a crack."""
    truth = grains(porosity, (48, 96, 96))
    truth[20:23, :, 8:] = True
    return Drawn(scanned(~truth, noise), truth)


def core(porosity=None, noise=0.06, tilt=0.0, ends=0, radius=52):
    """A cylinder in air, with 28 round pores or else a network of that porosity."""
    shape = (64, 128, 128)
    z, y, x = np.ogrid[:64, :128, :128]
    field = (np.hypot(y - 63.5, x - 63.5 - tilt * (z - 32)) < radius) & (z >= ends) & (z < 64 - ends)
    truth = field & (
        grains(porosity, shape) if porosity else spheres(shape, 28, (4, 7), within=radius - 32 * tilt) > 0
    )
    return Drawn(scanned(field & ~truth, noise), truth, field)


def nuclei(photons=40, fading=1.0, dimmest=0.65):
    """A confocal stack: blurred most along the depth, with shot noise and unequal nuclei."""
    random, labels = np.random.default_rng(0), spheres((40, 128, 128), 20, (8, 12), z_scale=3)
    labels = np.pad(labels, ((4, 4), (0, 0), (0, 0)))
    brightness = (
        np.r_[0, random.uniform(dimmest, 1.2, 20)][labels] * np.geomspace(1, fading, 48)[:, None, None]
    )
    light = photons * (0.05 + ndimage.gaussian_filter(brightness, (1, 1.2, 1.2)))
    return Drawn((100 + 10 * random.poisson(light)).astype(np.uint16), labels > 0)
