"""Write coco.json and data.yaml from the journal, and say what the user must know of the annotations."""

import os
from collections import Counter
from collections.abc import Iterator

from ... import files
from ..inputs.discover import Inputs
from ..jobs.job import Job
from ..jobs.segment import SegmentPipeline
from ..outputs.journal import Entry, Journal
from ..outputs.tables import listed
from . import ANNOTATED, COCO_FILE, DOCUMENTS, YOLO_CLASSES_FILE, coco, folders_of, yolo
from .classes import classes_of

_NOTES = {
    "missing": "inputs of earlier calls that lack annotations until a call names them",
    "stacks": "stacks that have no file in yolo/, since that format has no planes (--save coco has)",
    "unpaired": "files in yolo/ that Ultralytics cannot pair with their images (rename inputs that share a "
    "stem, as a.jpg and a.png do)",
    "turned": "inputs that are annotated upright, so that a loader must apply their EXIF orientation",
}


def write_documents(journal: Journal, job: Job, inputs: Inputs) -> list[str]:
    """Return the notes for the summary."""
    assert isinstance(job.pipeline, SegmentPipeline)
    kinds, classes = job.pipeline.annotations, classes_of(job.pipeline)
    counts: Counter[str] = Counter()
    last_class, documents = 0, [DOCUMENTS[kind] for kind in kinds if kind in DOCUMENTS]
    for entry in listed(journal):
        if entry.status == "ok":
            has = {*entry.tables, *(name.partition("/")[0] for name in entry.files)}
            counts["missing"] += not has.issuperset((*documents, *folders_of(kinds, entry.row["planes"])))
        if described := entry.row.get(ANNOTATED):
            written = {name.partition("/")[0]: checksum for name, checksum in entry.checksums.items()}
            counts["retouched"] += any(written.get(each, now) != now for each, now in described.items())
            counts["stacks"] += "yolo" in kinds and entry.row["planes"] > 1
            counts["unpaired"] += any(
                name.startswith("yolo/") and _stem(name) != _stem(inputs.name(entry.key))
                for name in entry.files
            )
            counts["turned"] += entry.row.get("exif_orientation", 1) != 1
            last_class = max([last_class, *(row["class"] for row in entry.tables.get(YOLO_CLASSES_FILE, ()))])
    if "yolo" in kinds:
        with files.atomic(job.out / YOLO_CLASSES_FILE) as temporary:
            temporary.write_bytes(yolo.data_yaml(classes[: last_class + 1]).encode())
    if "coco" in kinds:
        _write_coco(journal, job, inputs, classes)
    notes = [f"{note}: {counts[name]:,}" for name, note in _NOTES.items() if counts[name]]
    return [_retouched_note(counts["retouched"]), *notes] if counts["retouched"] else notes


def _retouched_note(count: int) -> str:
    return (
        f"you retouched {count:,} mask{'s' * (count > 1)}. The annotations show your changes, "
        "but the CSV tables and the count of objects do not"
    )


def _stem(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0]


def _write_coco(journal: Journal, job: Job, inputs: Inputs, classes: tuple[str, ...]) -> None:
    slices = {source.key: source.slices.paths for source in inputs.sources if source.slices}

    def entries() -> Iterator[Entry]:
        return (entry for entry in listed(journal) if COCO_FILE in entry.tables)

    def files_of(entry: Entry) -> list[str]:
        paths = slices.get(entry.key, ())
        keys = map(os.path.abspath, paths) if len(paths) == entry.row["planes"] else [entry.key]
        return [inputs.name(key) if key.startswith(inputs.root) else key for key in keys]

    with files.atomic(job.out / COCO_FILE) as temporary, open(temporary, "wb") as stream:
        stream.writelines(coco.document(entries, files_of, classes))
