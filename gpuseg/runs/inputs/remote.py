"""Find the inputs at addresses. One listing of a prefix gives all their names, sizes and versions."""

import errno
import os
import posixpath
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import NamedTuple

import xxhash

from ...addresses import Address
from ...files.names import VIDEO_SUFFIXES, has_image_suffix, is_video, kind_passed_over, split_suffix
from ...files.remote.search import RemoteFile, images_among, object_at
from ...files.remote.stores import N_REQUESTS, Store, StoredObject, open_store
from ..errors import RunError, cause_of
from ..outputs.layout import MANIFEST, STATE, output_folders
from .patterns import EVERYTHING, Pattern, has_wildcard, pattern_of

# The parameters with which a query grants access, and which therefore do not say what it is for.
_SIGNATURE = re.compile(r"[?&][^=&]*(sig|token|key|auth|credential)[^=&]*=", re.IGNORECASE)


class Found(NamedTuple):
    """What one address stands for. All its addresses are without keys."""

    files: dict[str, RemoteFile]
    root: str  # the deepest folder that holds all that could be found, with a final `/`; "" if it failed
    was_listed: bool = False  # whether `root` was
    skipped: dict[str, str | None] = {}  # the kind of each file that is no image  # noqa: RUF012
    left_out: frozenset[str] = frozenset()  # what `root` holds that was not sought
    error: str = ""


def search_all(texts: list[str]) -> list[Found]:
    """What each address stands for: a file, a prefix or a pattern. Many are looked up at once."""
    addresses = [Address.of(text) for text in texts]
    uses = Counter(address.shown for address in set(addresses))
    with ThreadPoolExecutor(N_REQUESTS) as pool:
        # The first makes the connection that the others share.
        first = _search(addresses[0], uses[addresses[0].shown] > 1)
        return [first, *pool.map(lambda address: _search(address, uses[address.shown] > 1), addresses[1:])]


def facts_of(file: RemoteFile) -> tuple[int, float, float]:
    """Its size, and in place of time stamps a digest of its version. A float holds 53 bits exactly."""
    return file.size, 1.0, xxhash.xxh3_64_intdigest(os.fsencode(repr(file.objects))) >> 11


def common_root(roots: set[str]) -> str:
    """The deepest folder that holds all these, or "" if they are in several buckets."""
    start = "/".join(os.path.commonprefix([root.split("/")[:-1] for root in roots]))  # noqa: RUF071
    return f"{start}/" if start.partition("://")[2] else ""


def _search(address: Address, has_twin: bool) -> Found:
    """`has_twin` says that another input differs from this one only in its keys."""
    name = address.place.rstrip("/")
    try:
        store = open_store(address)
    except OSError as error:  # No address of this kind can be read.
        raise RunError(f"{address.shown}: {cause_of(error)}") from None
    try:
        found = _search_in(store, name)
    except OSError as error:
        return Found({}, "", error=cause_of(error))
    names_content = not (has_image_suffix(name) or _SIGNATURE.search(address.query))
    if address.query and not found.was_listed and (has_twin or names_content):  # as in `image?id=7`
        stem, suffix = split_suffix(address.shown)
        key = f"{stem}~{xxhash.xxh32_hexdigest(os.fsencode(address.query))}{suffix}"
        return found._replace(files=dict.fromkeys([key], *found.files.values()))
    return found


def _search_in(store: Store, name: str) -> Found:
    scheme, (_, _, path) = store.address.scheme, name.partition("/")
    may_be_pattern = has_wildcard(path)
    try:
        if not store.address.place.endswith("/") and (file := object_at(store, name)):
            return Found({file.address: file}, f"{scheme}{posixpath.dirname(name)}/")
    except OSError as error:
        # Those who may list only below a prefix are denied even the news that no object has its name.
        if not may_be_pattern and (
            error.errno != errno.EACCES or has_image_suffix(name) or store.address.query
        ):
            raise
    try:
        objects = store.below(name)
    except OSError:
        if not may_be_pattern:
            raise
        objects = []
    if objects:  # A name that exists is never a pattern.
        return _found_among(store, name, objects, EVERYTHING)
    if not may_be_pattern:
        raise FileNotFoundError(errno.ENOENT, "no such file or folder")
    parts = name.split("/")
    n_fixed = next((n for n in range(1, len(parts)) if has_wildcard(parts[n])), 1)
    folder = "/".join(parts[:n_fixed])
    found = _found_among(store, folder, store.below(folder), pattern_of(parts[n_fixed:]))
    if not found.files:
        raise FileNotFoundError(
            errno.ENOENT, "no image matches; case matters, and only **/ looks into subfolders"
        )
    return found


def _found_among(store: Store, folder: str, objects: list[StoredObject], pattern: Pattern) -> Found:
    def is_sought(name: str) -> bool:
        return reduce(Pattern.after, name[len(folder) :].split("/")[1:], pattern).is_matched

    scheme = store.address.scheme
    files, skipped = images_among(store, folder, objects, _outputs_finder(objects), is_sought)
    if [file.name for file in files] == [folder]:  # It is a Zarr.
        return Found({files[0].address: files[0]}, f"{scheme}{posixpath.dirname(folder)}/")
    left_out = set()
    if not pattern.is_matched:
        left_out = {scheme + name for each in objects for name in (each.name, posixpath.dirname(each.name))}
    # As in a folder, videos count only if the pattern asks for them, or if there are no still images.
    if not (pattern.names_suffix(VIDEO_SUFFIXES) or all(is_video(file.name) for file in files)):
        videos = {file.address for file in files if is_video(file.name)}
        skipped |= {address: kind_passed_over(address) for address in videos}
        files, left_out = [file for file in files if file.address not in videos], left_out | videos
    return Found(
        {file.address: file for file in files}, f"{scheme}{folder}/", True, skipped, frozenset(left_out)
    )


def _outputs_finder(objects: list[StoredObject]) -> Callable[[Store, str, list[str]], list[str]]:
    worked_in = {each.name.partition(f"/{STATE}/")[0] for each in objects if f"/{STATE}/" in each.name}

    def outputs_in(store: Store, folder: str, names: list[str]) -> list[str]:
        if MANIFEST not in names:
            return []
        with tempfile.TemporaryDirectory() as copy:
            store.fetch(f"{folder}/{MANIFEST}", os.path.join(copy, MANIFEST))
            if folder in worked_in:
                os.mkdir(os.path.join(copy, STATE))
            return output_folders(copy)

    return outputs_in
