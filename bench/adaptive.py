"""On the CPU: ink against Doxa and OpenCV, independent tiles against K-means, `subject` against GrabCut."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import gpuseg
from gpuseg.runs.inputs.truth import BinaryMask
from gpuseg.runs.samples import sample_files
from gpuseg.runs.scoring import score_mask

from . import inputs, scenes, sets
from .contest import Contest, output_of
from .harness import Bench, Row
from .inputs import N_PICTURES
from .mask_peers import doxa_sauvola, grey
from .peers import ADAPTIVE_THRESHOLD, PACKAGES, Peer, peers_of

GRID = 2  # The number of tiles along each side, as in the adaptive K-means paper (docs/methods.md).
N_SUBJECTS = 8  # GrabCut is too slow for a whole set.
OPTIONS = {
    "--data": {
        "type": Path,
        "help": f"take the sets `documents` and `flowers`, in place of drawn pictures. {sets.DATA_LAYOUT}",
    }
}
DOXA = Peer("Doxa's Sauvola", lambda image: doxa_sauvola(image) == 0, 1 << 14, "doxapy")

Labelled = list[tuple[np.ndarray, BinaryMask]]


@cache
def pages(data: Path | None) -> Labelled:
    """Grey pages, since the peers take no colour."""
    if data:
        return [(grey(each.picture.pixels), each.truth) for each in sets.examples(data / "documents")]
    files = {name: np.asarray(Image.open(io.BytesIO(file))) for name, file in sample_files("scans").items()}
    return [
        (grey(pixels), BinaryMask(files[f"truth/{Path(name).stem}.png"] > 0, None, ()))
        for name, pixels in files.items()
        if name.startswith("pages/")
    ]


@cache
def subjects(data: Path | None, side: int) -> Labelled:
    if data:
        return [
            (each.picture.pixels, each.truth) for each in islice(sets.examples(data / "flowers"), N_SUBJECTS)
        ]
    return [
        (x, BinaryMask(mask, None, ()))
        for x, mask in zip(scenes.colour(side), scenes.masks(side), strict=True)
    ]


def with_dice(
    bench: Bench, labelled: Callable[[], Labelled], count: int, ours: Any, peers: list[Peer]
) -> Contest:
    def dice(masks: Any) -> float:
        pairs = zip(masks, labelled(), strict=True)
        return float(np.mean([score_mask(mask, truth)["dice"] for mask, (_, truth) in pairs]))

    def quality(_: Any, our: Any, their: Any) -> str:
        return f"Dice {dice(our):.3f} against {dice(their):.3f}"

    return Contest(bench, lambda: [image for image, _ in labelled()], count, ours, peers, quality)


def by_tile(peer: Peer) -> Peer:
    def labels(image: np.ndarray) -> list[Any]:
        return [
            peer.call(tile) for band in np.array_split(image, GRID) for tile in np.array_split(band, GRID, 1)
        ]

    return peer._replace(name=f"{peer.name} on each tile", call=labels)


def cpu_rows(bench: Bench) -> Iterator[Row]:
    data, (count, side) = bench.options.data, bench.size(64, 474)
    source = "`documents`" if data else "drawn pages"
    methods = {
        "`ink`": output_of(gpuseg.segment, "mask", "ink"),
        "Adaptive": output_of(gpuseg.adaptive_kmeans, "mask"),
    }
    # OpenCV is the faster peer, and Doxa is what is used for documents, so each has a row.
    for name, (peer, target) in product(methods, ((DOXA, 2), (ADAPTIVE_THRESHOLD, None))):
        each = with_dice(bench, partial(pages, data), count // 4, methods[name], [peer])
        yield each.row(f"{name}, grey, {source}", target)

    ours = output_of(gpuseg.adaptive_kmeans, "mask", independent=True, grid=GRID, foreground="center")
    peers = [by_tile(peer) for peer in peers_of("kmeans", {"k": 2}, False)]
    each = Contest(bench, partial(inputs.colour, N_PICTURES, side), count, ours, peers)
    yield each.row(f"Colour adaptive, {GRID} x {GRID} independent tiles, {count} x {side}²", 2)

    side = bench.size(count, 256)[1]
    peers = [peer._replace(max_side=1 << 14) for peer in peers_of("subject", {}, False)]
    each = with_dice(bench, partial(subjects, data, side), count, output_of(gpuseg.subject, "mask"), peers)
    yield each.row(f"`subject`, {'`flowers`' if data else f'drawn, {side}²'}", 20)


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv, OPTIONS)
    bench.report(cpu_rows(bench), PACKAGES)


if __name__ == "__main__":
    main()
