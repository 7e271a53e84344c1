"""Find the images at an address, by the rules by which a folder is searched."""

import errno
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from ...addresses import Address
from .. import world_files
from ..formats import SNIFF_BYTES, identify
from ..names import has_image_suffix, is_sidecar, is_system_file, is_video, kind_passed_over
from ..sidecars import MASK_SUFFIXES
from ..zarr_folders import ZARR_METADATA_FILES
from .stores import N_REQUESTS, Finder, Store, StoredObject, open_store

# A look at a file's first bytes costs a request, so files with these suffixes are not looked at.
_TEXT_SUFFIXES = (".csv", ".geojson", ".html", ".json", ".log", ".md", ".txt", ".xml", ".yaml", ".yml")


class RemoteFile(NamedTuple):
    """An image: one object with its sidecars, or the objects of a Zarr."""

    store: Store
    name: str
    objects: tuple[StoredObject, ...]  # those of a Zarr lie below `name`

    @property
    def address(self) -> str:
        """Without any keys."""
        return self.store.address.scheme + self.name

    @property
    def size(self) -> int:
        return sum(each.size for each in self.objects)


# Takes a store, a folder and the names of its files, and returns the subfolders that hold a run's outputs.
OutputFinder = Callable[[Store, str, list[str]], list[str]]


def one_file(text: str) -> RemoteFile:
    """The image that an address names, which is an object or a Zarr."""
    address = Address.of(text)
    store, name = open_store(address), address.place.rstrip("/")
    if file := object_at(store, name):
        return file
    if not (objects := store.below(name)):
        raise FileNotFoundError(errno.ENOENT, "no such file or folder")
    if ZARR_METADATA_FILES.isdisjoint(each.name[len(name) + 1 :] for each in objects):
        raise IsADirectoryError(
            errno.EISDIR, "it is a prefix; give one file, or copy slices to a local folder"
        )
    return RemoteFile(store, name, tuple(sorted(objects)))


def object_at(store: Store, name: str) -> RemoteFile | None:
    """The image that is the object of this name, if there is one."""
    if not (found := store.find(name)):
        return None
    if store.address.query:  # A signed query is for one object only.
        return RemoteFile(store, name, (found,))
    return _with_sidecars(store, found, cache(store.finder_beside(name)))


def _with_sidecars(store: Store, image: StoredObject, find: Finder) -> RemoteFile:
    """The image with the objects that mask it, or that place it on a map."""
    mask = next(filter(None, (find(image.name + suffix) for suffix in MASK_SUFFIXES)), None)
    placing = map(find, world_files.beside(image.name, lambda name: find(name) is not None))
    return RemoteFile(store, image.name, (image, *filter(None, (mask, *placing))))


def images_among(
    store: Store,
    root: str,
    objects: list[StoredObject],
    outputs_in: OutputFinder,
    is_sought: Callable[[str], bool],
) -> tuple[list[RemoteFile], dict[str, str | None]]:
    """The images and videos among the objects below `root`, and the kind of each other file, by its address.

    Only names for which `is_sought` holds are returned.
    """
    by_folder: dict[str, dict[str, StoredObject]] = defaultdict(dict)
    for each in objects:
        folder, _, leaf = each.name.rpartition("/")
        by_folder[folder][leaf] = each
    by_name = {each.name: each for each in objects}
    files, unknown = [], []
    skipped: dict[str, str | None] = {}
    zarrs: dict[str, list[StoredObject]] = {}
    outputs: set[str] = set()
    for folder in sorted(by_folder):  # A folder comes before those within it.
        here, ancestors = by_folder[folder], list(_down_to(root, folder))
        zarr = next((each for each in (root, *ancestors) if each in zarrs), None)
        if zarr is None and any(each in outputs or _is_hidden(each) for each in ancestors):
            continue
        if zarr or not ZARR_METADATA_FILES.isdisjoint(here):
            zarrs.setdefault(zarr or folder, []).extend(here.values())
            continue
        filled = outputs_in(store, folder, list(here))
        outputs.update(f"{folder}/{name}" for name in filled)
        for leaf, each in here.items():
            file = _with_sidecars(store, each, by_name.get)
            is_used = leaf.endswith(MASK_SUFFIXES) and leaf[:-4] in here
            if is_system_file(leaf) or is_used or (filled and leaf.endswith((".json", ".csv", ".html"))):
                continue
            if not is_sought(each.name):
                continue
            if (has_image_suffix(leaf) or is_video(leaf)) and not is_sidecar(file.address):
                files.append(file)
                continue
            kind = skipped[file.address] = kind_passed_over(file.address)
            if kind in ("other", None) and each.size and not leaf.lower().endswith(_TEXT_SUFFIXES):
                unknown.append(file)
    with ThreadPoolExecutor(N_REQUESTS) as pool:
        files += [file for file, is_so in zip(unknown, pool.map(_is_image, unknown), strict=True) if is_so]
    files += [
        RemoteFile(store, name, tuple(sorted(parts))) for name, parts in zarrs.items() if is_sought(name)
    ]
    return files, skipped


def _down_to(root: str, folder: str) -> Iterator[str]:
    """The folders on the way from below `root` to `folder`."""
    for part in folder[len(root) :].split("/")[1:]:
        yield (root := f"{root}/{part}")


def _is_hidden(folder: str) -> bool:
    name = os.path.basename(folder)
    return (name.startswith(".") and name not in (".", "..")) or is_system_file(name)


def _is_image(file: RemoteFile) -> bool:
    try:
        kind = identify(file.store.start_of(file.name, SNIFF_BYTES))
    except OSError:  # It may be an image, so its failure gets a row.
        return True
    return kind is not None and kind.distinctive
