"""Score how much each place looks like a speck of calcium, or like a mass. In each kernel a part is a row.

Both are bright blobs. The *blob response* is the smaller eigenvalue of the negated Hessian, which is high
only where a plane curves down in every direction: on a spot, but not on a ridge such as a vessel.
"""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, absolute, f32, index, locate, sqrt, unsigned

# A speck starts to count when its response is this many times the noise, and counts in full at one more. It
# never counts for more, because a cluster shows in the number of specks and not in their brightness.
MIN_SPECK_SNR = 3.5
FAINT_SPECK_WEIGHT = 1e-3  # of specks below that. It only ranks the places that have no better speck.
MIN_TEXTURE = 0.001  # as a fraction of the film's range: what even smooth fat is taken to have


def clip_to_unit(value: Number) -> Number:
    return min(max(value, f32(0)), f32(1))


def negated_hessian(above: Array, row: Array, below: Array, x: Number) -> tuple[Number, Number]:
    """The blob response at column x + 1 of `row`, and the mean of the two eigenvalues there."""
    left, middle, right = unsigned(x), unsigned(x + 1), unsigned(x + 2)
    xx = (row[middle] - row[left]) + (row[middle] - row[right])
    yy = (row[middle] - above[middle]) + (row[middle] - below[middle])
    xy = ((above[left] - above[right]) - (below[left] - below[right])) * f32(0.25)
    mean, half_difference = (xx + yy) * f32(0.5), (xx - yy) * f32(0.5)
    return mean - sqrt(half_difference * half_difference + xy * xy), mean


@kernel(lanes=128)
def blob_response(task: Task, planes: Array, scale: float, responses: Array, roughness: Array) -> None:
    """Write the blob response, and as `roughness` the magnitude of the mean eigenvalue, both times `scale`.

    The first and last columns get 0.
    """
    p, y, lane = locate(task)
    height, width, factor = index(planes.shape[1]), index(planes.shape[2]), f32(scale)
    above, row, below = planes[p, max(y - 1, 0)], planes[p, y], planes[p, min(y + 1, height - 1)]
    response_row, roughness_row = responses[p, y], roughness[p, y]
    for x in range(lane, width - 2, LANES):
        response, mean = negated_hessian(above, row, below, x)
        response_row[unsigned(x + 1)] = response * factor
        roughness_row[unsigned(x + 1)] = absolute(mean) * factor
    for side in range(lane, 2, LANES):
        response_row[side * (width - 1)] = f32(0)
        roughness_row[side * (width - 1)] = f32(0)


@kernel(lanes=128)
def responses_to_speck_weights(
    task: Task,
    specks: Array,
    noise: Array,
    median_noise: Array,
    films: Array,
    median_brightness: Array,
    mask: Array,
) -> None:
    """Replace the blob responses in `specks` by how much each counts, from 0 to about 1; 0 outside `mask`.

    `noise` is the local mean roughness. The two medians are (n, 1).
    """
    p, y, lane = locate(task)
    row, noise_row, film_row, mask_row = specks[p, y], noise[p, y], films[p, y], mask[p, y]
    # Where the film is saturated it has no noise, and without a floor any ripple would stand out.
    min_noise = max(median_noise[p, 0] * f32(0.5), f32(1e-4))
    brightness = max(median_brightness[p, 0], f32(1e-3))
    for x in range(lane, index(specks.shape[2]), LANES):
        snr = row[unsigned(x)] / max(noise_row[unsigned(x)], min_noise)
        faint = min(snr / f32(MIN_SPECK_SNR), f32(1))
        weight = clip_to_unit(snr - f32(MIN_SPECK_SNR)) + f32(FAINT_SPECK_WEIGHT) * (faint * faint)
        # Dust and emulsion flaws show most where the film is dark, so specks there count for less.
        weight *= clip_to_unit(film_row[unsigned(x)] / brightness)
        row[unsigned(x)] = weight if mask_row[unsigned(x)] else f32(0)


@kernel(lanes=128)
def subtract_background(
    task: Task, planes: Array, background: Array, mask: Array, magnitude: bool, out: Array
) -> None:
    """Write `planes - background`, or the `magnitude` of that, inside `mask`, and 0 outside it."""
    p, y, lane = locate(task)
    row, background_row, mask_row, out_row = planes[p, y], background[p, y], mask[p, y], out[p, y]
    for x in range(lane, index(planes.shape[2]), LANES):
        difference = row[unsigned(x)] - background_row[unsigned(x)]
        difference = absolute(difference) if magnitude else difference
        out_row[unsigned(x)] = difference if mask_row[unsigned(x)] else f32(0)


@kernel(lanes=128)
def keep_max_blob_response(task: Task, planes: Array, scale: float, responses: Array) -> None:
    """Raise `responses` to the blob response of the planes times `scale`, wherever that is greater."""
    p, y, lane = locate(task)
    height, width, factor = index(planes.shape[1]), index(planes.shape[2]), f32(scale)
    above, row, below = planes[p, max(y - 1, 0)], planes[p, y], planes[p, min(y + 1, height - 1)]
    out_row = responses[p, y]
    for x in range(lane, width - 2, LANES):
        response = negated_hessian(above, row, below, x)[0] * factor
        out_row[unsigned(x + 1)] = max(out_row[unsigned(x + 1)], response)


@kernel(lanes=128)
def responses_to_mass_scores(task: Task, scores: Array, texture: Array, films: Array, mask: Array) -> None:
    """Divide the blob responses in `scores` by the texture, and multiply by the brightness; 0 outside `mask`.

    The breast also curves down where it thins towards the skin, but it is dark there, and a mass is bright.
    """
    p, y, lane = locate(task)
    row, texture_row, film_row, mask_row = scores[p, y], texture[p, y], films[p, y], mask[p, y]
    for x in range(lane, index(scores.shape[2]), LANES):
        contrast = row[unsigned(x)] / (f32(MIN_TEXTURE) + texture_row[unsigned(x)])
        score = contrast * clip_to_unit(film_row[unsigned(x)])
        row[unsigned(x)] = score if mask_row[unsigned(x)] else f32(0)
