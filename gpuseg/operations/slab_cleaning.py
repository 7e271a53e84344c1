"""`clean` for one mask that comes in slabs, with the same result. `seams` defines the terms.

Whether a piece stays may depend on slabs that come much later. So each step passes over the mask twice, and
keeps it in a temporary file meanwhile, at one bit a pixel.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..backends.cpu.components import erase_runs
from .regions.runs import ObjectRuns, runs_of_masks
from .seams import Seams, runs_at_seams

_MAX_BYTES_IN_MEMORY = 1 << 25  # of the temporary file


class MaskSlab(NamedTuple):
    mask: np.ndarray
    valid: np.ndarray | None  # None if every pixel is
    counted: np.ndarray | None = None  # the pixels that figures are shares of, which are only passed on

    def part(self, where: slice) -> "MaskSlab":
        return MaskSlab(self.mask[where], *(None if each is None else each[where] for each in self[1:]))


class _Pieces(NamedTuple):
    """The pieces of one slab, with the figures of the whole objects that they belong to."""

    slab: MaskSlab
    runs: ObjectRuns
    sizes: np.ndarray
    on_border: np.ndarray
    is_largest: np.ndarray


def clean_slabs(
    slabs: Iterable[MaskSlab],
    folder: str,
    *,
    fill_holes: bool = False,
    min_size: int = 0,
    keep_largest: bool = False,
) -> Iterator[MaskSlab]:
    """The same slabs, cleaned. None comes before all have been read. The temporary files go into `folder`."""
    if fill_holes:
        slabs = _filled(slabs, folder)
    if min_size <= 1 and not keep_largest:
        yield from slabs
        return
    for slab, runs, sizes, _, is_largest in _measured(slabs, folder, diagonal=True):
        is_kept = (sizes >= min_size) & (is_largest | (not keep_largest))
        yield slab._replace(mask=_only(runs, is_kept))


def _filled(slabs: Iterable[MaskSlab], folder: str) -> Iterator[MaskSlab]:
    backgrounds = (slab._replace(mask=~slab.mask) for slab in slabs)
    for slab, runs, _, on_border, _ in _measured(backgrounds, folder, diagonal=False):
        filled = ~_only(runs, on_border)
        yield slab._replace(mask=filled if slab.valid is None else filled & slab.valid)


def _only(runs: ObjectRuns, is_kept: np.ndarray) -> np.ndarray:
    """The slab with only these pieces. It is made from `runs.padded`, which is changed."""
    erase_runs(runs.padded, runs.starts, runs.lengths, ~is_kept[runs.objects])
    return runs.padded[0][(slice(1, -1),) * (runs.padded.ndim - 1)]


def _pieces_of(mask: np.ndarray, diagonal: bool) -> tuple[ObjectRuns, np.ndarray, np.ndarray, np.ndarray]:
    """A slab's runs, and for each piece its size, whether it touches a side, and whether to number it."""
    runs = runs_of_masks(mask[None], diagonal)
    *rows, x = np.unravel_index(runs.starts % runs.padded[0, 0].size, runs.padded.shape[2:])
    at_side = (x == 1) | (x + runs.lengths > mask.shape[-1])
    for y in rows:
        at_side |= (y == 1) | (y == mask.shape[-2])
    on_side, numbered = np.zeros((2, len(runs.labels)), bool)
    on_side[runs.objects[at_side]] = True
    for each in runs_at_seams(runs):
        numbered[runs.objects[each]] = True
    sizes = runs.sum(runs.lengths)
    if len(sizes):  # The largest piece that touches no seam may be the largest object.
        numbered[np.where(numbered, 0, sizes).argmax()] = True
    return runs, sizes, on_side, numbered


def _measured(slabs: Iterable[MaskSlab], folder: str, diagonal: bool) -> Iterator[_Pieces]:
    """The first pass adds up the pieces that may be joined, and the second yields all of them."""
    seams, sizes_by_slab, borders_by_slab = Seams(diagonal), [], []
    layouts: list[tuple[tuple[int, ...], list[bool]]] = []  # each slab's shape, and which other masks it has

    with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=folder) as spool:

        def read_back(shape: tuple[int, ...]) -> np.ndarray:
            bits = np.frombuffer(spool.read(-(-math.prod(shape) // 8)), np.uint8)
            return np.unpackbits(bits, count=math.prod(shape)).view(bool).reshape(shape)

        for slab in slabs:
            mask = slab.mask
            spool.writelines(np.packbits(each).data for each in slab if each is not None)
            runs, sizes, on_border, numbered = _pieces_of(mask, diagonal)
            first, last = runs_at_seams(runs)
            if not layouts:
                on_border[runs.objects[first]] = True
            at_end = (numbered.cumsum() - 1)[runs.objects[last]]
            seams.add(mask, runs, numbered)
            layouts.append((mask.shape, [each is not None for each in slab[1:]]))
            sizes_by_slab.append(sizes[numbered])
            borders_by_slab.append(on_border[numbered])
        borders_by_slab[-1][at_end] = True

        roots = seams.roots()
        object_sizes = np.bincount(roots, np.concatenate(sizes_by_slab))
        object_borders = np.bincount(roots, np.concatenate(borders_by_slab)) > 0
        largest = object_sizes.argmax() if len(roots) else -1
        spool.seek(0)
        for shape, has_others in layouts:
            slab = MaskSlab(read_back(shape), *[read_back(shape) if has else None for has in has_others])
            runs, sizes, on_border, numbered = _pieces_of(slab.mask, diagonal)
            own, roots = np.split(roots, [np.count_nonzero(numbered)])
            is_largest = np.zeros(len(sizes), bool)
            sizes[numbered], on_border[numbered] = object_sizes[own], object_borders[own]
            is_largest[numbered] = own == largest
            yield _Pieces(slab, runs, sizes, on_border, is_largest)
