"""Decide which superpixels are the subject. `gpuseg.subject` gives the equations.

As in GrabCut (Rother, Kolmogorov and Blake, 2004), colour models of the foreground and the background take
turns with a graph cut. Here the models are histograms over a small palette. The cut is relaxed, so that each
superpixel's *membership* of the foreground runs from 0 to 1, and is approximated by a fixed number of
primal-dual iterations (Chambolle and Pock, 2011). The scaling of the scores and the prior are gpuseg's own.

`superpixels` describes the graph and its arrays. One team works on a whole image, so the functions that the
kernel calls take the arrays of one image.
"""

from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    f32,
    f64,
    i32,
    i64,
    index,
    locate,
    scratch,
    sqrt,
    team_sum,
    unsigned,
)
from .superpixels import AREA, LAB_A, LAB_B, LAB_L, N_DIRECTIONS, TILE_SIDE, colour_distance, neighbour_offset
from .working_image import STEPS_PER_LAB_UNIT

MAX_TILES = 32  # along a side of the working image
MAX_SUPERPIXELS = MAX_TILES * MAX_TILES
TILE_AREA = TILE_SIDE * TILE_SIDE  # pixels
PALETTE_SIZE = 32  # colours
N_ROUNDS = 4  # of fitting the colour models and cutting
N_CUT_ITERATIONS = 30  # in each round

# Scratch arrays that are read at a neighbour have room for the longest offset to one at both ends, so that
# the loops need no bounds checks.
PADDING = MAX_TILES + 1
PADDED_SIZE = MAX_SUPERPIXELS + 2 * PADDING
FLOWS_SIZE = N_DIRECTIONS * PADDED_SIZE

FRAME_WIDTH = 0.09  # as a fraction of the side: the band along the border that starts as background
# Each colour histogram is mixed with this much of the other, which bounds the log of their ratio.
HISTOGRAM_MIXING = 0.04
# The scores are scaled so that the highest are about TARGET_SCORE, so that a subject that is much like its
# surroundings still outweighs the costs below. Those under MIN_TOP_SCORE are scaled only as much as that
# would be, or noise would become a subject.
TARGET_SCORE = 4.5
MIN_TOP_SCORE = 1.1
SCORE_STEPS = 32  # in one unit of a score, where scores are added up as integers
# The score that a tile's area must have to join the subject is CENTRE_PRIOR at the centre of the image. It
# grows with the square of the distance from there, by OFF_CENTRE_PRIOR at the middle of a side.
CENTRE_PRIOR = 0.125
OFF_CENTRE_PRIOR = 1.25
SMOOTHNESS = 8.0  # the cost of cutting along one side of a tile between equal colours, with MAX_TILES
# In an image without texture, a colour difference of EDGE_CONTRAST makes a cut four times cheaper. In any
# other, the square of that difference is greater by TEXTURE_WEIGHT times the mean squared difference.
EDGE_CONTRAST = 9.0 * STEPS_PER_LAB_UNIT
TEXTURE_WEIGHT = 0.8
PRIMAL_STEP, DUAL_STEP = 1 / 6, 1 / 2  # Their product is small enough for a grid with eight neighbours.


def is_in_frame(centres: Array, s: Number, n_tiles: Number) -> Number:
    """Whether superpixel s has few others with pixels to its left, to its right, above it or below it.

    Counting those, and not the distance to the border, makes the frame follow the outline of an `roi`.
    """
    row = s // n_tiles
    column = s - row * n_tiles
    left, right, above, below = index(0), index(0), index(0), index(0)
    for i in range(n_tiles):
        in_row = centres[unsigned(row * n_tiles + i), AREA] > 0
        in_column = centres[unsigned(i * n_tiles + column), AREA] > 0
        left += index(in_row and i < column)
        right += index(in_row and i > column)
        above += index(in_column and i < row)
        below += index(in_column and i > row)
    return f32(min(min(left, right), min(above, below))) < f32(FRAME_WIDTH) * f32(n_tiles)


def position_cost(s: Number, n_tiles: Number) -> Number:
    """What the prior takes off the score of a tile's area at superpixel s."""
    y = f32(2 * (s // n_tiles) + 1 - n_tiles) / f32(n_tiles)  # from -1 to 1
    x = f32(2 * (s % n_tiles) + 1 - n_tiles) / f32(n_tiles)
    return f32(CENTRE_PRIOR) + f32(OFF_CENTRE_PRIOR) * (x * x + y * y)


def edge_distance(centres: Array, s: Number, direction: Number, n_tiles: Number) -> Number:
    """The squared colour distance from superpixel s to its neighbour in a direction."""
    other = min(s + neighbour_offset(direction, n_tiles), n_tiles * n_tiles - 1)
    return colour_distance(
        centres, other, centres[unsigned(s), LAB_L], centres[unsigned(s), LAB_A], centres[unsigned(s), LAB_B]
    )


def lengths_to_capacities(edges: Array, centres: Array, n_tiles: Number, lane: Number) -> None:
    """Replace the length of each edge's boundary by the edge's capacity, which is the cost of cutting it."""
    total_length, total_distance = i64(0), i64(0)
    for direction in range(N_DIRECTIONS):
        for s in range(lane, n_tiles * n_tiles, LANES):
            length = edges[direction, s] * f32(TILE_SIDE)  # in pixels
            total_length += i64(length)
            total_distance += i64(length * edge_distance(centres, s, direction, n_tiles))
    mean_distance = f32(f64(team_sum(total_distance)) / (f64(team_sum(total_length)) + f64(1)))
    scale = f32(1) / (f32(EDGE_CONTRAST * EDGE_CONTRAST) + f32(TEXTURE_WEIGHT) * mean_distance)
    smoothness = f32(SMOOTHNESS / MAX_TILES) * f32(n_tiles)
    for direction in range(N_DIRECTIONS):
        for s in range(lane, n_tiles * n_tiles, LANES):
            discount = f32(1) + scale * edge_distance(centres, s, direction, n_tiles)
            edges[direction, s] = smoothness * edges[direction, s] / (discount * discount)


def approximate_log(value: Number) -> Number:
    """The natural logarithm, to 2% from 1/50 to 50. Unlike `log`, it is the same on every device."""
    root = sqrt(sqrt(sqrt(value)))
    return f32(16) * (root - f32(1)) / (root + f32(1))


def fit_colour_models(histograms: Array, memberships: Array, log_ratios: Array, lane: Number) -> None:
    """For each palette colour, write the log of its frequency in the foreground over that in the background.

    All are zero if either has no pixels.
    """
    foreground_counts = scratch(i32, PALETTE_SIZE)
    background_counts = scratch(i32, PALETTE_SIZE)
    for colour in range(lane, PALETTE_SIZE, LANES):
        inside, total = index(0), index(0)
        for s in range(index(histograms.shape[1])):
            inside += index(histograms[unsigned(colour), unsigned(s)]) * index(memberships[s] > f32(0.5))
            total += index(histograms[unsigned(colour), unsigned(s)])
        foreground_counts[colour] = i32(inside)
        background_counts[colour] = i32(total - inside)
    barrier()
    foreground_area, background_area = index(0), index(0)
    for colour in range(PALETTE_SIZE):
        foreground_area += foreground_counts[colour]
        background_area += background_counts[colour]
    mixing = f32(HISTOGRAM_MIXING)
    for colour in range(lane, PALETTE_SIZE, LANES):
        # These are the two frequencies times both areas, which avoids dividing by an area of zero.
        foreground = f32(foreground_counts[colour]) * f32(background_area)
        background = f32(background_counts[colour]) * f32(foreground_area)
        log_ratios[colour] = approximate_log(
            (foreground + mixing * background + f32(1)) / (background + mixing * foreground + f32(1))
        )
    barrier()


def score_superpixels(
    histograms: Array, centres: Array, log_ratios: Array, n_tiles: Number, scores: Array, lane: Number
) -> None:
    """Write what each superpixel gains by being in the foreground: the unary term of the cut."""
    n_superpixels = n_tiles * n_tiles
    for s in range(lane, n_superpixels, LANES):
        scores[s] = f32(0)
    for colour in range(PALETTE_SIZE):
        counts = histograms[colour]
        weight = log_ratios[colour] * f32(1 / TILE_AREA)
        for s in range(lane, n_superpixels, LANES):
            scores[s] += weight * f32(counts[unsigned(s)])
    # The sum of fourth powers over that of cubes is near the highest score, but less swayed by one outlier.
    # The sums are of integers, so that they are the same on every device.
    cubes, fourth_powers = i64(0), i64(0)
    for s in range(lane, n_superpixels, LANES):
        steps = i64(max(scores[s], f32(0)) * f32(SCORE_STEPS))
        cubes += steps * steps * steps
        fourth_powers += steps * steps * steps * steps
    top_score = f64(team_sum(fourth_powers)) / (f64(team_sum(cubes)) + f64(1)) / f64(SCORE_STEPS)
    gain = f32(TARGET_SCORE) / max(f32(top_score), f32(MIN_TOP_SCORE))
    for s in range(lane, n_superpixels, LANES):
        cost = position_cost(s, n_tiles) * centres[unsigned(s), AREA] * f32(1 / TILE_AREA)
        scores[s] = gain * scores[s] - cost


def flow_index(direction: Number, s: Number) -> Number:
    """Where the scratch array `flows` keeps the edge from superpixel s in a direction."""
    return direction * PADDED_SIZE + PADDING + s


@kernel(lanes=256)
def cut_graph(
    task: Task, histograms: Array, edges: Array, centres: Array, n_tiles: int, signs: Array
) -> None:
    """Set (n, superpixels) `signs` to 1 for the subject, -1 for the background and 0 where there is no pixel.

    `edges` comes in as the `boundaries` of `build_graph`, and is overwritten with the capacities.
    """
    p, _, lane = locate(task)
    image_centres = centres[p]
    n_superpixels = n_tiles * n_tiles
    memberships = scratch(f32, MAX_SUPERPIXELS)  # the primal variables
    scores = scratch(f32, MAX_SUPERPIXELS)
    extrapolated = scratch(f32, PADDED_SIZE)  # each membership plus its latest change
    flows = scratch(f32, FLOWS_SIZE)  # the dual variables: one for each edge, within its capacity
    log_ratios = scratch(f32, PALETTE_SIZE)
    lengths_to_capacities(edges[p], image_centres, n_tiles, lane)
    for i in range(lane, n_superpixels + 2 * PADDING, LANES):
        extrapolated[i] = f32(0)
        for direction in range(N_DIRECTIONS):
            flows[direction * PADDED_SIZE + i] = f32(0)
    barrier()
    for s in range(lane, n_superpixels, LANES):
        memberships[s] = f32(0) if is_in_frame(image_centres, s, n_tiles) else f32(1)
        extrapolated[s] = memberships[s]
    barrier()
    for _round in range(N_ROUNDS):
        fit_colour_models(histograms[p], memberships, log_ratios, lane)
        score_superpixels(histograms[p], image_centres, log_ratios, n_tiles, scores, lane)
        for _iteration in range(N_CUT_ITERATIONS):
            # The dual step moves each flow by the difference in membership along its edge.
            for direction in range(N_DIRECTIONS):
                capacities = edges[p, direction]
                offset = neighbour_offset(direction, n_tiles)
                for s in range(lane, n_superpixels, LANES):
                    capacity = capacities[unsigned(s)]
                    edge = flow_index(direction, s)
                    flow = flows[edge] + f32(DUAL_STEP) * (extrapolated[s + offset] - extrapolated[s])
                    flows[edge] = min(max(flow, -capacity), capacity)
            barrier()
            # The primal step moves each membership by its score plus the divergence of the flows.
            for s in range(lane, n_superpixels, LANES):
                gradient = scores[s]
                for direction in range(N_DIRECTIONS):
                    edge = flow_index(direction, s)
                    gradient += flows[edge] - flows[edge - neighbour_offset(direction, n_tiles)]
                membership = min(max(memberships[s] + f32(PRIMAL_STEP) * gradient, f32(0)), f32(1))
                extrapolated[s] = membership + membership - memberships[s]
                memberships[s] = membership
            barrier()
    for s in range(lane, n_superpixels, LANES):
        signs[p, s] = f32(image_centres[s, AREA] > 0) * (f32(1) if memberships[s] > f32(0.5) else f32(-1))
