"""Write one input's annotations, in one pass over its objects."""

from contextlib import ExitStack

from ... import files
from ...operations.regions.border import NO_GAPS, Gaps
from ...picture import Picture
from ..executors.protocol import raise_if_cancelled
from ..jobs.task import Outcome
from ..jobs.writers import Processed
from ..outputs import checksums
from . import ANNOTATED, COCO_FILE, SOURCE_FOLDERS, YOLO_CLASSES_FILE, coco, geojson, yolo
from .classes import class_of, classes_of
from .sources import ObjectSource


class Annotator:
    """It is made before the input's mask is, so that an input which cannot be annotated fails early."""

    def __init__(self, source: ObjectSource, picture: Picture) -> None:
        self._source, self._picture, self._kinds = source, picture, source.pipeline.annotations
        if "coco" in self._kinds:
            coco.check_size(picture.shape)
        self._collection = geojson.FeatureCollection(picture) if "polygons" in self._kinds else None

    def write(
        self,
        paths: dict[str, str],
        processed: Processed | None,
        gaps: Gaps | None,
        outcome: Outcome,
        device: str,
    ) -> None:
        """Write the files among `paths`, which are by folder, and add the rest to `outcome`."""
        source, collection = self._source, self._collection if "polygons" in paths else None
        # The checksums come first, so that a mask which is retouched meanwhile is annotated again.
        described = (folder for folder in SOURCE_FOLDERS if folder in source.names)
        outcome.row[ANNOTATED] = {f: checksums.of_file(f"{source.out}/{source.names[f]}") for f in described}
        gaps = gaps or NO_GAPS
        planes = (
            source.in_memory(processed, gaps, device) if processed else source.on_demand(self._picture, gaps)
        )
        classes, used, blocks = classes_of(source.pipeline), set(), []
        with ExitStack() as stack:
            streams = {
                folder: stack.enter_context(open(stack.enter_context(files.atomic(paths[folder])), "wb"))
                for folder in ("yolo", "polygons")
                if folder in paths
            }
            if collection:
                streams["polygons"].write(collection.start)
            for plane, groups in enumerate(planes):
                class_id = class_of(outcome.row, plane, classes)
                for objects in groups:
                    raise_if_cancelled()
                    used.add(class_id)
                    if "coco" in self._kinds:
                        blocks.append(coco.block(objects, plane, class_id))
                    if "yolo" in streams:
                        streams["yolo"].writelines(yolo.lines(objects, class_id))
                    if collection:
                        streams["polygons"].writelines(collection.features(objects, plane, classes[class_id]))
            if collection:
                streams["polygons"].write(collection.end)
        if "coco" in self._kinds:
            outcome.tables[COCO_FILE] = blocks
        if "yolo" in self._kinds:
            outcome.tables[YOLO_CLASSES_FILE] = [{"class": i} for i in sorted(used) if "yolo" in source.names]
