"""Pair the inputs of `fit` with their files of truth or scribbles. Most inputs have none."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import RunError, as_run_error
from ..inputs.discover import InputFile, Inputs, discover
from ..inputs.lists import is_list
from ..inputs.pairing import TOOL_SUFFIXES, pair_up, split_overlap
from ..inputs.patterns import is_pattern
from ..inputs.roi import add_rois
from ..outputs import checksums
from ..outputs.journal import Entry
from .drawing import LabelFile
from .retouched import Retouched, find_retouched, run_folder

_MAX_NAMED = 10


class ExampleFile(NamedTuple):
    image: InputFile
    labels: LabelFile
    run_mask: str = ""  # the mask that a run made from these labels


@dataclass
class Search:
    n_inputs: int = 0
    examples: list[ExampleFile] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)  # the label files that have no input
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_examples(paths: Sequence[str], places: Sequence[str], option: str, roi: str | None) -> Search:
    """`places` came as `option`. Where several hold labels for one input, the last counts."""
    if not places:
        raise RunError(f"{option} names no example")
    inputs, search, earlier_root = discover(paths), Search(), None
    sets: list[Inputs | Retouched] = []
    for place in places:
        with as_run_error(RunError, about=option):
            if run := run_folder(place):
                if option.endswith("scribbles"):
                    raise RunError(f"{place} holds the outputs of a run, which are truth and not scribbles")
                sets.append(find_retouched(run))
                # Outside its roi, a run's mask is black whatever the image shows there.
                if roi is None and (roi := run.manifest["settings"].get("roi")):
                    earlier_root = run.manifest.get("input_root")
                    search.notes.append(f"the run's --roi {roi} was applied to the examples")
            else:
                sets.append(found := discover([place], also=TOOL_SUFFIXES))
                split_overlap(inputs, found)
                if not (inputs.sources and found.sources):
                    raise RunError(f"{place} names the same files as the inputs")
    add_rois(inputs, roi, earlier_root)
    examples: dict[str, ExampleFile] = {}
    for each in sets:
        if isinstance(each, Retouched):
            pairs = list(_pair_retouched(inputs, each, search))
        else:
            pairs = [ExampleFile(image, LabelFile(file.path)) for image, file in _pair(inputs, each, search)]
        examples |= {pair.image.key: pair for pair in pairs}
    if not examples:
        raise RunError(f"{option}: no input is named like {list_some(search.unmatched)}")
    if search.unmatched:
        search.warnings.append(f"no input is named like these examples: {list_some(search.unmatched)}")
    search.n_inputs, search.examples = len(inputs.sources), [examples[key] for key in sorted(examples)]
    return search


def given_pairs(paths: Sequence[str], places: Sequence[str | None], roi: str | None) -> Search | None:
    """Pair two lists of files by position; None in a list is no example. None if they are not such lists."""
    if len(paths) != len(places) or any(each and os.path.isdir(each) for each in (*paths, *places)):
        return None
    if any(each and (is_pattern(each) or is_list(each)) for each in (*paths, *places)):
        return None
    inputs = add_rois(discover(paths), roi)
    sources = {source.path: source for source in inputs.sources}
    pairs = [(path, place) for path, place in zip(paths, places, strict=True) if place]
    given = {place: path for path, place in pairs}
    if not given or not sources.keys() >= {path for path, _ in pairs}:
        return None
    # Two listings of folders need not be in the same order.
    for image, file, _ in pair_up(inputs, discover([*given])):
        if image and file and given.get(file.path, image.path) != image.path:
            raise RunError(f"{file.path} is named like {image.path}, but is listed with {given[file.path]}")
    return Search(len(paths), [ExampleFile(sources[path], LabelFile(place)) for path, place in pairs])


def list_some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {more:,} more" * (more > 0)


def _pair(inputs: Inputs, found: Inputs, search: Search) -> Iterator[tuple[InputFile, InputFile]]:
    for image, file, error in pair_up(inputs, found):
        if file and file.error:
            raise RunError(f"cannot read the example {file.path}: {file.error}")
        if image and file:
            yield image, file
        elif image and error.startswith("ambiguous"):
            raise RunError(f"the example of {image.path} is {error}")
        elif file:
            search.unmatched.append(file.path)


def _pair_retouched(inputs: Inputs, retouched: Retouched, search: Search) -> Iterator[ExampleFile]:
    """The journal names the input of each. Only if that has moved does the name decide."""
    by_key, entries = {source.key: source for source in inputs.sources}, retouched.entries
    pairs, rest = [], []
    for file in retouched.found.sources:
        if (entry := entries.get(file.key)) and entry.key in by_key:
            pairs.append((by_key[entry.key], file))
        elif entry and os.path.lexists(entry.key) and not _has_copy(entry, inputs):
            search.unmatched.append(file.path)  # Another input of that name shows something else.
        else:
            rest.append(file)
    pairs += _pair(inputs, replace(retouched.found, sources=rest), search) if rest else ()
    if retouched.by_size:
        search.notes.append("release 0.1.0 kept no checksums, so a changed size counted as a retouching")
    taken: dict[str, str] = {}
    for image, file in pairs:
        if taken.setdefault(image.key, file.path) != file.path:
            raise RunError(f"both {taken[image.key]} and {file.path} are examples of {image.path}; keep one")
        entry = entries.get(file.key)
        if entry and not _was_made_from(entry, image):
            search.warnings.append(f"{image.path} is not the file that {file.path} was made from")
        if retouched.folder == "masks":
            yield ExampleFile(image, LabelFile(file.path, "masks"))
        elif entry and "k" in entry.row:
            mask = str(retouched.out / entry.row["mask"])
            yield ExampleFile(image, LabelFile(file.path, "labels", entry.row["k"]), mask)
        else:
            yield ExampleFile(image, LabelFile(file.path))


def _has_copy(entry: Entry, inputs: Inputs) -> bool:
    name = os.sep + os.path.basename(entry.key)
    return any(source.key.endswith(name) and _was_made_from(entry, source) for source in inputs.sources)


def _was_made_from(entry: Entry, image: InputFile) -> bool:
    """True if that cannot be told. The entry's checksum goes on with those of a `.msk` and a roi."""
    try:
        return not entry.checksum.isalnum() or entry.checksum.startswith(checksums.of_file(image.path))
    except OSError:  # Reading the image will report it.
        return True
