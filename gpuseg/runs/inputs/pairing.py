"""Pair each file with its ground truth, or its region of interest, by name.

A role word is a part of a name that says only what kind of file it is, such as `mask` in `a_mask.png` or
`images` in `images/a.png`. Names are compared first exactly and then more and more loosely: see `_match`.
These rules are gpuseg's own.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from ... import files
from ..errors import RunError, as_run_error
from ..outputs.layout import read_manifest
from ..outputs.naming import fold
from .discover import InputFile, Inputs, discover

# Annotation tools keep labels in these files, which are not images.
LABKIT_SUFFIX, HDF5_SUFFIXES = ".labeling", (".h5", ".hdf5")
TOOL_SUFFIXES = (LABKIT_SUFFIX, *HDF5_SUFFIXES)

_TRUTH_WORDS = (
    r"masks?|gts?|estgt|ground[-_ ]?truths?|truths?|labels?|seg|segmentations?|annotations?|manual1?|trimaps?"
    r"|rois?|scribbles?"
)
_IMAGE_WORDS = r"images?|imgs?|pred|predictions?"
_TRUTH_AFFIX = re.compile(rf"[-_. ]+({_TRUTH_WORDS})$|^({_TRUTH_WORDS})[-_. ]+")
_ROLE_AFFIX = re.compile(
    rf"([-_. ]+({_TRUTH_WORDS}|{_IMAGE_WORDS}))+$|^({_TRUTH_WORDS}|{_IMAGE_WORDS})([-_. ]+|$|(?=\d))"
)


class Pair(NamedTuple):
    """A file and its truth. If either is missing, `error` says why."""

    source: InputFile | None
    truth: InputFile | None
    error: str = ""


def discover_masks(path: str) -> Inputs:
    """The masks at `path`. The output folder of a run stands for its `masks/`."""
    masks = os.path.join(path, "masks")
    found = discover([masks if read_manifest(path) and os.path.isdir(masks) else path])
    if found.folders:  # A PDF among masks is a data set's paper.
        found.sources[:] = [
            each for each in found.sources if not each.path.lower().endswith(".pdf")
        ] or found.sources
    return found


def masks_for(inputs: Inputs, path: str, option: str) -> Inputs:
    """The masks at `path`, which `option` gave. Any that are among `inputs` are removed from there."""
    with as_run_error(RunError, about=option):
        masks = discover_masks(path)
    split_overlap(inputs, masks)
    if not inputs.sources or not masks.sources:
        raise RunError(f"{option} {path} names the same files as the inputs")
    return masks


def _is_named_as_truth(name: str) -> bool:
    """Whether a name says that it is truth, as `a_mask.png` and `gt_a.png` do."""
    return bool(_TRUTH_AFFIX.search(posixpath.basename(_normalised(name))))


def pair_up(sources: Inputs, truths: Inputs) -> list[Pair]:
    """A pair for each source, in order, and then one for each truth that is left over.

    Two single files are paired whatever their names. Otherwise a match counts only if it is unambiguous.
    """
    if not sources.folders and not truths.folders and len(sources.sources) == len(truths.sources) == 1:
        return [Pair(sources.sources[0], truths.sources[0])]
    source_names, truth_names = ([side.name(each.key) for each in side.sources] for side in (sources, truths))
    match, photographs = _match(source_names, truth_names)

    unused_truths = sorted(set(range(len(truth_names))) - set(match.values()))
    unmatched_truths = _grouped(
        truth_names, (j for j in unused_truths if j not in photographs), partial(_tail, depth=1)
    )
    # Only a truth that is left over can be ambiguous. Without one, a great many sources cost no more time.
    unmatched = (i for i in range(len(source_names)) if i not in match) if unmatched_truths else ()
    unmatched_sources = _grouped(source_names, unmatched, partial(_tail, depth=1))
    pairs = []
    for i, source in enumerate(sources.sources):
        if i in match:
            pairs.append(Pair(source, truths.sources[match[i]]))
            continue
        error = "no truth of this name"
        if unmatched_truths and (key := _tail(source_names[i], 1)) in unmatched_truths:
            files_text = _list_a_few(source_names, unmatched_sources[key])
            error = f"ambiguous: {files_text} could go with {_list_a_few(truth_names, unmatched_truths[key])}"
        pairs.append(Pair(source, None, error))
    for j in unused_truths:
        is_ambiguous = j not in photographs and _tail(truth_names[j], 1) in unmatched_sources
        error = "ambiguous: no mask matches it uniquely" if is_ambiguous else "no mask of this name"
        pairs.append(Pair(None, truths.sources[j], error))
    return pairs


def _match(source_names: list[str], truth_names: list[str]) -> tuple[dict[int, int], set[int]]:
    """Match names without extension, then in any case, then without role words, then by their last parts.

    Returns the index of the truth for each index of a matched source, and the indices of the files among the
    truth that are really the photographs.
    """
    # If the truth folder holds both `a.jpg` and `a_mask.png`, the first is the photograph and not the truth.
    taken = set(map(_normalised, source_names))
    named_as_truth = {
        _without_role_words(name)
        for name in truth_names
        if _is_named_as_truth(name) and _normalised(name) not in taken
    }
    photographs = {
        j
        for j, name in enumerate(truth_names)
        if not _is_named_as_truth(name) and _without_role_words(name) in named_as_truth
    }
    candidates = [j for j in range(len(truth_names)) if j not in photographs]

    # A subfolder that both sides have shows that they are organised alike. A file in it must then not be
    # paired with a file of the same name in another subfolder.
    shared = set(map(posixpath.dirname, source_names)) & set(map(posixpath.dirname, truth_names)) - {""}
    deepest = max((name.count("/") + 1 for name in (*source_names, *truth_names)), default=0)
    parts = cache(_without_role_words)  # It is slow, and each depth needs it again.
    keys: list[Callable[[str], Hashable]] = [files.stem, _normalised, parts]
    keys += [partial(lambda depth, name: parts(name)[-depth:], depth) for depth in range(deepest, 0, -1)]
    match: dict[int, int] = {}
    for key in keys:
        if len(match) in (len(source_names), len(candidates)):
            break
        used, found = set(match.values()), _grouped(truth_names, candidates, key)
        for name, (i, *others) in _grouped(source_names, range(len(source_names)), key).items():
            if others or i in match or len(found.get(name, ())) != 1 or (j := found[name][0]) in used:
                continue
            folders = {posixpath.dirname(source_names[i]), posixpath.dirname(truth_names[j])}
            if len(folders) == 1 or not folders & shared:
                match[i] = j
    return match, photographs


def _normalised(name: str) -> str:
    """The name in a form that ignores case, and without up to two image extensions, as in `a.jpg.png`."""
    name = name.rpartition(".")[0] if name.lower().endswith(TOOL_SUFFIXES) else name
    return fold(files.stem(files.stem(name)))


def _without_role_words(name: str) -> tuple[str, ...]:
    """The components of a path, without role words at either end of each."""
    return tuple(
        filter(None, (files.stem(_ROLE_AFFIX.sub("", part)) for part in _normalised(name).split("/")))
    )


def _tail(name: str, depth: int) -> tuple[str, ...]:
    """The last `depth` components of a path, without role words."""
    return _without_role_words(name)[-depth:]


def _grouped(
    names: Sequence[str], which: Iterable[int], key: Callable[[str], Hashable]
) -> dict[Hashable, list[int]]:
    """Group the indices `which` by the `key` of their names."""
    groups = defaultdict(list)
    for i in which:
        groups[key(names[i])].append(i)
    return dict(groups)


def _list_a_few(names: Sequence[str], which: list[int]) -> str:
    return " or ".join(names[i] for i in which[:3]) + (" or others" if len(which) > 3 else "")


def split_overlap(sources: Inputs, truths: Inputs) -> None:
    """Remove each file that both searches found from one of them.

    The file stays on the side whose searched folder is deeper. If the folders are the same, its name decides.
    """
    both = {each.key for each in sources.sources} & {each.key for each in truths.sources}

    def folder_length(side: Inputs, key: str) -> int:
        return max((len(folder) for folder in side.folders if key.startswith(folder)), default=len(key))

    def is_truth(key: str) -> bool:
        difference = folder_length(truths, key) - folder_length(sources, key)
        return difference > 0 if difference else _is_named_as_truth(os.path.basename(key))

    truth_keys = set(filter(is_truth, both))
    sources.sources = [each for each in sources.sources if each.key not in truth_keys]
    truths.sources = [each for each in truths.sources if each.key in truth_keys or each.key not in both]
