"""Where the breast is, whether it is one, and how dense. `centres` are those of clusters of levels."""

from ..definition import kernel
from ..language import LANES, PART_SIZE, Array, Task, f32, f64, index, locate, team_sum, unsigned
from .masks import WHITE

CUT = 0.4  # of the way from air to the next cluster: the skin line is nearly as dark as air
LEAST_AREA = 2500.0  # square mm: more than a label, less than any breast
LEAST_CONTRAST = 0.25  # of the film's range; grain alone averages out to far less


@kernel(lanes=256)
def above_air(task: Task, planes: Array, centres: Array, masks: Array) -> None:
    """Of (n, cells) planes, all that is clearly brighter than the first centre."""
    p, part, lane = locate(task)
    row, out = planes[p], masks[p]
    cut = f32((centres[p, 0] * f64(1 - CUT) + centres[p, 1] * f64(CUT)) * f64(1 / WHITE))
    for x in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(planes.shape[1])), LANES):
        out[unsigned(x)] = row[unsigned(x)] > cut


@kernel(lanes=256)
def vet(task: Task, masks: Array, centres: Array, cell: float, areas: Array) -> None:
    """Measure (n, cells) masks whose cells have the area `cell`, and clear those that cannot be a breast."""
    p, _, lane = locate(task)
    mask, size = masks[p], index(masks.shape[1])
    count = index(0)
    for i in range(lane, size, LANES):
        count += index(mask[unsigned(i)])
    area = f64(team_sum(count)) * cell
    contrast = centres[p, index(centres.shape[1]) - 1] - centres[p, 0]
    if area < f64(LEAST_AREA) or contrast < f64(LEAST_CONTRAST * WHITE):
        area = f64(0)
        for i in range(lane, size, LANES):
            mask[unsigned(i)] = False
    if lane == 0:
        areas[p] = area


@kernel(lanes=256)
def density(task: Task, films: Array, tissue: Array, centres: Array, shares: Array) -> None:
    """Of (n, cells) tissue, the share that is nearer to white than to the first centre."""
    p, _, lane = locate(task)
    film, keep = films[p], tissue[p]
    cut = f32((centres[p, 0] / f64(WHITE) + f64(1)) * f64(0.5))
    dense, count = index(0), index(0)
    for i in range(lane, index(films.shape[1]), LANES):
        dense += index(keep[unsigned(i)] & (film[unsigned(i)] > cut))
        count += index(keep[unsigned(i)])
    part = f64(team_sum(dense))
    whole = f64(team_sum(count))
    if lane == 0:
        shares[p] = part / max(whole, f64(1))
