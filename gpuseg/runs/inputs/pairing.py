"""Find each file's truth by its name."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ... import files
from ..errors import RunError, as_run_error
from ..outputs.layout import read_manifest
from ..outputs.naming import fold
from .discover import InputFile, Inputs, discover

_TRUTH = (
    r"masks?|gts?|estgt|ground[-_ ]?truths?|truths?|labels?|seg|segmentations?|annotations?|manual1?|trimaps?"
    r"|rois?"
)
_OTHER = r"images?|imgs?|pred|predictions?"
_MARK = re.compile(rf"[-_. ]+({_TRUTH})$|^({_TRUTH})[-_. ]+")
_ROLE = re.compile(rf"([-_. ]+({_TRUTH}|{_OTHER}))+$|^({_TRUTH}|{_OTHER})([-_. ]+|$|(?=\d))")


class Pair(NamedTuple):
    """A file and its truth. If either is missing, `error` says why."""

    source: InputFile | None
    truth: InputFile | None
    error: str = ""


def discover_masks(path: str) -> Inputs:
    """The files of a folder or, if a run filled it, of its `masks`."""
    masks = os.path.join(path, "masks")
    return discover([masks if read_manifest(path) and os.path.isdir(masks) else path])


def masks_for(inputs: Inputs, path: str, option: str) -> Inputs:
    """The masks that `option` names. Any that were found among the inputs are taken out of those."""
    with as_run_error(RunError, about=option):
        masks = discover_masks(path)
    _separate(inputs, masks)
    if not inputs.sources or not masks.sources:
        raise RunError(f"{option} {path} names the same files as the inputs")
    return masks


def is_marked(name: str) -> bool:
    """Whether a name says that it is truth, as `a_mask.png` and `gt_a.png` do."""
    return bool(_MARK.search(posixpath.basename(_plain(name))))


def pair_up(sources: Inputs, truths: Inputs) -> list[Pair]:
    """Every source in order, then the truth that is left over. Only a match that has no rival counts."""
    if not sources.folders and not truths.folders and len(sources.sources) == len(truths.sources) == 1:
        return [Pair(sources.sources[0], truths.sources[0])]
    ours, theirs = ([side.name(each.key) for each in side.sources] for side in (sources, truths))
    match, set_aside = _match(ours, theirs)

    spare = sorted(set(range(len(theirs))) - set(match.values()))
    lonely = _grouped(ours, (i for i in range(len(ours)) if i not in match), partial(_tail, depth=1))
    rivals = _grouped(theirs, (j for j in spare if j not in set_aside), partial(_tail, depth=1))
    pairs = []
    for i, source in enumerate(sources.sources):
        if i in match:
            pairs.append(Pair(source, truths.sources[match[i]]))
            continue
        key, error = _tail(ours[i], 1), "no truth of this name"
        if key in rivals:
            error = f"ambiguous: {_some(ours, lonely[key])} could go with {_some(theirs, rivals[key])}"
        pairs.append(Pair(source, None, error))
    for j in spare:
        torn = j not in set_aside and _tail(theirs[j], 1) in lonely
        pairs.append(
            Pair(
                None,
                truths.sources[j],
                "ambiguous: no mask is surely its own" if torn else "no mask of this name",
            )
        )
    return pairs


def _match(ours: list[str], theirs: list[str]) -> tuple[dict[int, int], set[int]]:
    """Indices of pairs, by ever looser names; and of the photographs that lie among the truth."""
    # `a.jpg` beside `a_mask.png` is the photograph, and must not pass for the truth.
    taken = set(map(_plain, ours))
    marked = {_bare(name) for name in theirs if is_marked(name) and _plain(name) not in taken}
    set_aside = {j for j, name in enumerate(theirs) if not is_marked(name) and _bare(name) in marked}
    candidates = [j for j in range(len(theirs)) if j not in set_aside]

    # Where both trees have a folder, they are nested alike, and a namesake elsewhere is another picture.
    shared = set(map(posixpath.dirname, ours)) & set(map(posixpath.dirname, theirs)) - {""}
    deepest = max((name.count("/") + 1 for name in (*ours, *theirs)), default=0)
    keys: list[Callable[[str], Hashable]] = [files.stem, _plain, _bare]
    keys += [partial(_tail, depth=depth) for depth in range(deepest, 0, -1)]
    match: dict[int, int] = {}
    for key in keys:
        if len(match) in (len(ours), len(candidates)):
            break
        used, found = set(match.values()), _grouped(theirs, candidates, key)
        for name, (i, *others) in _grouped(ours, range(len(ours)), key).items():
            if others or i in match or len(found.get(name, ())) != 1 or (j := found[name][0]) in used:
                continue
            folders = {posixpath.dirname(ours[i]), posixpath.dirname(theirs[j])}
            if len(folders) == 1 or not folders & shared:
                match[i] = j
    return match, set_aside


def _plain(name: str) -> str:
    return fold(files.stem(files.stem(name)))  # twice, for `a.jpg.png`


def _bare(name: str) -> tuple[str, ...]:
    """The parts of a path, less the words that say only what kind of file it is."""
    return tuple(filter(None, (files.stem(_ROLE.sub("", part)) for part in _plain(name).split("/"))))


def _tail(name: str, depth: int) -> tuple[str, ...]:
    return _bare(name)[-depth:]


def _grouped(
    names: Sequence[str], which: Iterable[int], key: Callable[[str], Hashable]
) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for i in which:
        groups[key(names[i])].append(i)
    return dict(groups)


def _some(names: Sequence[str], which: list[int]) -> str:
    return " or ".join(names[i] for i in which[:3]) + (" or others" if len(which) > 3 else "")


def _separate(sources: Inputs, truths: Inputs) -> None:
    """Where the two searches overlap, leave each file on one side: the nearer folder's, or by its name."""
    both = {each.key for each in sources.sources} & {each.key for each in truths.sources}

    def nearness(side: Inputs, key: str) -> int:
        return max((len(folder) for folder in side.folders if key.startswith(folder)), default=len(key))

    def is_truth(key: str) -> bool:
        lead = nearness(truths, key) - nearness(sources, key)
        return lead > 0 if lead else is_marked(os.path.basename(key))

    true = set(filter(is_truth, both))
    sources.sources = [each for each in sources.sources if each.key not in true]
    truths.sources = [each for each in truths.sources if each.key in true or each.key not in both]
