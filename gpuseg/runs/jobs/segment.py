"""The pipeline of `gpuseg segment`: filters, then a method or a model, then the clean-up of the mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, cast

from ...channels import AS_IN_FILE, ChannelChoice
from ...core.options import Options, Setting
from ...core.result import Segmentation
from ...files.georeference import is_map
from ...methods.clustering.options import ClusteringOptions
from ...methods.model import CLASSIFIER, EXAMPLES, Model
from ...methods.registry import FIND, apply, options_class
from ...picture import Picture
from ..choices import ANNOTATIONS
from ..outputs.journal import Row
from .counted_pixels import counted_pixels
from .figures import Figures
from .pipeline import Pipeline
from .scale import SIZE_COLUMNS, rescaled, scale_columns
from .shares import share_columns_of
from .writers import (
    EXTRA_WRITERS,
    ImageWriter,
    LabelWriter,
    MaskWriter,
    Processed,
    QuantizedIndexWriter,
    TableWriter,
    ZoneWriter,
)

if TYPE_CHECKING:  # a run imports only the method that it uses
    from ...methods.adaptive.options import AdaptiveOptions
    from ...methods.learning.model import LearnedModel
    from ...methods.targets.options import FindOptions
    from ..areas.zones import Zones
    from .objects import ObjectFinder

_CLEAN_UP = ("fill_holes", "min_size", "keep_largest")  # fields, which are also keywords of `gpuseg.clean`
# The fields that `run.json` holds only when they are in use.
_OPTIONAL = ("volume", "enhance", "smooth", *_CLEAN_UP, "roi")


@dataclass(frozen=True, kw_only=True)
class SegmentPipeline(Pipeline[Segmentation]):
    """Its fields are the command's options of the same names, apart from these.

    Attributes
    ----------
    segmenter : a method's options, or a model. `run.json` holds the whole model, so a changed model file
        makes another run, and no worker needs the file.
    expect_is_settled : under `--find auto`, whether `segmenter.expect` is final even if it is None. If it is
        not, the run settles it from a sample of its inputs.
    channels : `--channel` or `--index`.
    volume : the slices of a folder are one input, and objects extend through each volume of a stack. A
        method that can fit a volume as a whole has this among its options too.
    """

    command = "segment"
    columns = ("threshold", "k", "centers", "n_iter", "converged", "found", "doubt")
    last_columns = ("objects", "debris", *SIZE_COLUMNS)
    text_columns = ("scale", "channel")

    segmenter: Options | Model
    expect_is_settled: bool = False
    channels: ChannelChoice = AS_IN_FILE
    volume: bool = False
    enhance: bool = False
    smooth: float | None = None
    fill_holes: bool = False
    min_size: int | None = None
    keep_largest: bool = False
    drop_border: bool = False
    pixel_size: float | list[float | None] | None = None  # in millimetres: one size, or [z, y, x]
    zones: "Zones | None" = None
    save: tuple[str, ...] = ()  # sorted; `--split` is "objects" and "regions"

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.segmenter, Options):
            settings = self.segmenter.to_json()
        else:
            settings = {"k": self.segmenter.k, "model": self.segmenter.to_dict()}
        if self.expect_is_settled:
            settings["expect"] = self.expect
        settings |= self.channels.to_json()
        settings |= self._in_use(_OPTIONAL) | {"save": list(self.save)}
        return settings if self.decoder == "cpu" else settings | {"decoder": self.decoder}

    @property
    def measuring(self) -> dict[str, Any]:
        settings = self._in_use(("drop_border", "pixel_size"))
        settings |= {"zones": self.zones.to_json()} if self.zones else {}
        return settings | ({"keep_debris": True} if self.min_size == 0 and "objects" in self.save else {})

    @classmethod
    def from_json(cls, method: str, settings: dict[str, Any]) -> Self:
        """From the `method` and the `settings` of `run.json`. Options of other methods are ignored."""
        model = settings.get("model")
        return cls(
            segmenter=Model.from_dict(model) if model else options_class(method).from_json(settings),
            expect_is_settled="expect" in settings,
            channels=ChannelChoice.of(settings.get("channel"), settings.get("index")),
            save=tuple(settings.get("save", ())),
            **{name: settings[name] for name in (*_OPTIONAL, "decoder") if name in settings},
        )

    @property
    def method(self) -> str:
        return self.segmenter.name if isinstance(self.segmenter, Options) else self.segmenter.method

    @property
    def max_clusters(self) -> int:
        return self.segmenter.max_clusters if isinstance(self.segmenter, Options) else self.segmenter.k

    @property
    def learned_model(self) -> "LearnedModel | None":
        """The model, if it was fitted to examples."""
        return cast("LearnedModel", self.segmenter) if self.method == EXAMPLES else None

    @property
    def workload(self) -> str:
        model = self.learned_model
        return "classifier" if model and model.choice == CLASSIFIER else "grey"

    @property
    def find(self) -> str | None:
        """The value of `--find`; None if a method or a model was given in its place."""
        return cast("FindOptions", self.segmenter).find if self.method == FIND else None

    @property
    def expect(self) -> str | None:
        return cast("FindOptions", self.segmenter).expect if self.method == FIND else None

    @property
    def volume_options(self) -> ClusteringOptions | None:
        """The method's options, if they ask for one fit over all the planes of a stack."""
        options = self.segmenter
        return options if isinstance(options, ClusteringOptions) and options.volume else None

    @property
    def needs_whole_image(self) -> str:
        if cause := self.segmenter.needs_whole_image:
            return cause.as_flag()
        # The objects of a volume can be numbered only once all its planes are known.
        in_bands = ("regions", "bilevel", *(() if self.volume else ANNOTATIONS))
        causes = [
            "--split" if name == "objects" else f"--save {name}" for name in self.save if name not in in_bands
        ]
        causes += [Setting(name).as_flag() for name in self._in_use(("enhance", "smooth"))]
        if (options := self.volume_options) and options.foreground in ("auto", "center"):
            # In bands, each part of the stack would choose its foreground anew.
            causes.append(f"--volume with --foreground {options.foreground}")
        if self.volume and self.find and self.channels.index:
            causes.append("--volume with --index and no --method")  # Each part would get its own threshold.
        return causes[0] if causes else ""

    @property
    def needs_whole_planes(self) -> str:
        if "regions" in self.save:
            return "--regions"
        return (
            f"--volume with {Setting(min(self.clean_up)).as_flag()}" if self.volume and self.clean_up else ""
        )

    @property
    def needs_one_stack(self) -> str:
        causes = [f"--save {name}" for name in self.annotations]
        causes += [Setting(name).as_flag() for name in self._in_use(("volume", "zones"))]
        return causes[0] if causes else ""

    @property
    def clean_up(self) -> dict[str, Any]:
        """The keywords of `gpuseg.clean` that are in use."""
        return self._in_use(_CLEAN_UP)

    def without_clean_up(self) -> Self:
        return replace(self, fill_holes=False, min_size=None, keep_largest=False)

    def finding(self, target: str) -> Self:
        """The same filters and clean-up, with `--find target` in place of the method."""
        return replace(
            self, segmenter=options_class(FIND).from_json({"find": target}), expect_is_settled=False
        )

    def expecting(self, target: str | None) -> Self:
        """For a pipeline with `--find auto`."""
        options = replace(cast("FindOptions", self.segmenter), expect=target)
        return replace(self, segmenter=options, expect_is_settled=True)

    def also_saving(self, extras: Sequence[str]) -> Self:
        return replace(self, save=tuple(sorted({*self.save, *extras})))

    def is_from_older_method(self, row: Row) -> bool:
        """Whether this row's mask is from an earlier release, in which the method gave other masks."""
        if self.method != "adaptive":
            return False
        return not cast("AdaptiveOptions", self.segmenter).independent and not row.get("found")

    def writers(self) -> list[ImageWriter[Segmentation] | TableWriter[Segmentation]]:
        labels = [LabelWriter()] if self.max_clusters > 2 else []
        chosen = None if isinstance(self.segmenter, Options) else self.segmenter.chosen
        is_index = self.channels.index or (chosen and chosen.use == "index")
        extras = EXTRA_WRITERS | ({"quantized": QuantizedIndexWriter()} if is_index else {})
        return [
            MaskWriter(),
            *labels,
            *(extras[name] for name in self.save if name not in ANNOTATIONS),
            *[ZoneWriter()] * bool(self.zones),
        ]

    @property
    def annotations(self) -> tuple[str, ...]:
        return tuple(name for name in self.save if name in ANNOTATIONS)

    def as_read(self, picture: Picture) -> Picture:
        return rescaled(picture, self.pixel_size)

    def as_segmented(self, picture: Picture) -> Picture:
        return cast(Picture, self.segmenter.choose_channels(picture.choosing(self.channels)))

    def run(self, pictures: list[Picture], device: str) -> Sequence[Segmentation]:
        pictures = [*map(self.as_segmented, pictures)]
        # Each step is imported only if it is used, which shortens the start of a run.
        if self.enhance:
            from ...operations.filtering import enhance

            pictures = enhance(pictures, device=device)
        if self.smooth:
            from ...operations.filtering import smooth

            pictures = smooth(pictures, self.smooth, device=device)
        if isinstance(self.segmenter, Options):
            results = apply(self.segmenter, pictures, device=device)
        else:
            results = self.segmenter.predict(pictures, device=device)
        if steps := self.clean_up:
            from ...operations.cleaning import clean

            results = clean(results, **steps, volume=self.volume)
        return results

    @property
    def object_finder(self) -> "ObjectFinder":
        from .objects import ObjectFinder

        options: dict[str, Any] = {"min_size": self.min_size, "drop_border": self.drop_border}
        return ObjectFinder(volume=self.volume, **options)

    def measure(self, processed: Processed[Segmentation], device: str) -> None:
        if self.zones or is_map(processed.picture):
            processed.counted = counted_pixels(self.as_segmented(processed.picture), processed.result)
        if self.zones:
            counter = self.zones.counter(processed.picture, self.volume)
            counter.add(processed.mask, processed.counted)
            processed.zones = counter.rows()
        if "regions" in self.save:
            from ...operations.regions.border import gaps_of

            finder, picture, mask = self.object_finder, processed.picture, processed.mask
            gaps = processed.gaps = gaps_of(processed.result)
            if "objects" in self.save:
                processed.objects, processed.debris = finder.split(picture, mask, gaps, device)
            objects = mask if processed.objects is None else processed.objects
            processed.regions = finder.table(picture, objects, gaps)

    def scale_columns(self, picture: Picture, row: Row) -> Row:
        return scale_columns(picture, row, self.volume)

    def row(self, processed: Processed[Segmentation]) -> Row:
        figures = Figures.of(processed.result)
        if processed.inherited:  # the assessment is of the new mask, which is not used
            figures = figures.without_assessment()
        n_valid, channel = figures.total_scene_pixels, processed.result.channel
        # An index has invalid pixels of its own, and a channel may have fewer.
        if n_valid is None and channel:
            n_valid = int(processed.result.valid_pixels.sum())
        shares = share_columns_of(processed.picture, processed.mask, n_valid)
        count = {} if processed.regions is None else {"objects": len(processed.regions["label"])}
        count |= {} if processed.objects is None else {"debris": processed.debris}
        return shares | figures.to_row() | count | ({} if processed.inherited else {"channel": channel})

    def _in_use(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name))}
