"""`--volume`: make one input of the slices of each volume among a run's files."""

import os
from collections import defaultdict
from dataclasses import replace

from ...addresses import is_address
from ...files.names import is_candidate
from ...files.slices import Slices
from ...files.volumes import are_of_one_dicom_series, group_slices
from .discover import InputFile, Inputs, Roi, evenly_spaced, stamp_of_slices
from .pairing import discover_masks, pair_up

_N_PROBES = 8  # pairs of neighbouring files among which a DICOM series is sought


def with_volumes(inputs: Inputs) -> tuple[Inputs, int]:
    """The inputs with volumes in place of their slices, and how many single images are in no volume."""
    by_folder: dict[str, dict[str, InputFile]] = defaultdict(dict)
    for source in inputs.sources:
        by_folder[os.path.dirname(source.key)][source.key] = source
    sources, sole_volumes, n_single = [], set(), 0
    for folder, files in by_folder.items():
        # A file that cannot be opened may be a slice, but a folder that cannot be listed is none.
        volumes, single_images = group_slices(
            [k for k, s in files.items() if not ((s.error and os.path.isdir(k)) or is_address(k))]
        )
        n_single += len(single_images)
        for slices in volumes:
            members = [files[path] for path in slices.paths]
            path = os.path.dirname(members[0].path) or os.curdir
            key = os.path.join(folder, slices.label, "")
            if len(volumes) == 1:
                sole_volumes.add(key)
            else:
                path = os.path.join(path, slices.label)
            volume = InputFile(path, key, stamp_of_slices(slices), slices.error, slices=slices)
            _set_roi(volume, _roi_of_all(members, slices.channels))
            sources.append(volume)
        in_volumes = {path for slices in volumes for path in slices.paths}
        sources += [source for key, source in files.items() if key not in in_volumes]
    sources.sort(key=lambda source: source.key)
    return replace(inputs, sources=sources, sole_volumes=frozenset(sole_volumes)), n_single


def _roi_of_all(members: list[InputFile], channels: int) -> Roi | None:
    """The roi that these slices have in common, or that their own rois make; or that of one that has none."""
    rois = [member.roi for member in members if member.roi]
    if len(set(rois)) <= 1:
        return rois[0] if rois else None
    for member in members:
        if member.roi and member.roi.error:
            return member.roi._replace(error=f"{os.path.basename(member.key)}: {member.roi.error}")
    slices = Slices(tuple(roi.path for roi in rois), "", channels=channels)
    return Roi(rois[0].path, stamp_of_slices(slices), "", slices)


def _set_roi(volume: InputFile, roi: Roi | None) -> None:
    volume.roi = roi
    if roi:
        volume.stamp += roi.stamp


def pair_volumes_with_rois(inputs: Inputs, roi: str) -> None:
    """For a volume whose slices have no rois of their names, look for one of its own name under `roi`.

    That may be a file or a folder of slices. If `roi` holds just one volume, it serves them all.
    """
    lacking = {s.key for s in inputs.sources if s.slices and s.roi and not s.roi.path}
    if not lacking:
        return
    files = discover_masks(roi)
    volumes, _ = with_volumes(files)
    found: dict[str, InputFile] = {}
    if len(volumes.sources) == 1 and volumes.sources[0].slices:
        found = dict.fromkeys(lacking, volumes.sources[0])
    for rois in volumes, files:
        found |= {pair.source.key: pair.truth for pair in pair_up(inputs, rois) if pair.source and pair.truth}
    for source in inputs.sources:
        if source.key in lacking and (mask := found.get(source.key)):
            path, error = mask.slices.paths[0] if mask.slices else mask.key, mask.error
            _set_roi(source, Roi(path, mask.stamp, error and f"cannot read the roi: {error}", mask.slices))


def has_dicom_series(inputs: Inputs) -> bool:
    """Whether a few neighbouring files show that some of the inputs are the slices of a DICOM series."""
    neighbours = evenly_spaced(range(len(inputs.sources) - 1), _N_PROBES)
    return any(are_of_one_dicom_series(*(s.key for s in inputs.sources[i : i + 2])) for i in neighbours)


def divided_series(inputs: Inputs) -> list[list[str]]:
    """For each DICOM series whose slices lie in several folders, those folders. A copy is no part."""
    by_series = defaultdict(list)
    for source in inputs.sources:
        if source.slices and source.slices.series:
            by_series[source.slices.series].append(source)
    divided = []
    for first, *others in by_series.values():
        if parts := [each for each in others if are_of_one_dicom_series(first.first_file, each.first_file)]:
            divided.append([each.path for each in (first, *parts)])
    return divided


def count_unnamed_slices(slices: Slices) -> int:
    """How many more files of this volume its folder holds."""
    with os.scandir(os.path.dirname(slices.paths[0])) as entries:
        paths = sorted(entry.path for entry in entries if not entry.is_dir() and is_candidate(entry.path))
    wholes = (each for each in group_slices(paths).volumes if slices.paths[0] in each.paths)
    return len(set(next(wholes, slices).paths) - set(slices.paths))
