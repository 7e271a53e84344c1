"""Score how much each place looks like a lesion, and mark the highest peaks of the scores.

Both kinds of lesion are found as blobs, from the Hessian of the blurred film, with the scale normalisation of
Lindeberg (1998) for masses. The scores that are built on that are gpuseg's own.
"""

import numpy as np

from ...kernels.language import Array
from ...kernels.mammogram import lesions as kernels
from ...kernels.mammogram import peaks
from .grid import FilmGrid

MAX_MARKS = 10  # of each kind, for a film

# All these lengths are in millimetres.
MIN_MARK_DISTANCE = 10.0
EDGE_MARGIN = 3.0  # from the skin and the film's border, which look like both kinds of lesion

SPECK_SIGMA = 0.2  # the scale of a single calcification
MIN_SPECK_DISTANCE = 0.4
NOISE_SIGMA = 4.0  # over which the film's noise is averaged
SPECK_CLUSTER_SIGMA = 2.5  # over which specks are counted

MASS_SIGMAS = 2.5, 3.5, 5.0, 7.0, 10.0  # They match discs from 7 to 28 mm across.
MASS_MARGIN = 2.0  # from the edge of the tissue that is searched
BACKGROUND_SIGMA = 12.0  # over which the background and the texture around a mass are averaged
TEXTURE_SIGMAS = 1.2, 3.2  # Texture is the magnitude of the difference between these two blurs.


def calcification_scores(
    fine_grid: FilmGrid, fine_films: Array, grid: FilmGrid, films: Array, mask: Array
) -> Array:
    """Roughly the number of specks near each cell of `grid`; 0 outside `mask`.

    The specks are sought in `fine_films`, which are the same films on `fine_grid`.
    """
    backend, n = grid.backend, len(films)
    responses, roughness = fine_grid.empty(n), fine_grid.empty(n)
    backend.launch(
        kernels.blob_response,
        responses.shape[:2],
        planes=fine_grid.blur(fine_films, SPECK_SIGMA),
        scale=np.float32(fine_grid.cell_size**-2),
        responses=responses,
        roughness=roughness,
    )
    noise = grid.blur(grid.zero_outside(grid.downsample(roughness), mask), NOISE_SIGMA, mask)
    specks = grid.local_maxima(responses, radius=max(1, round(MIN_SPECK_DISTANCE / fine_grid.cell_size)))
    backend.launch(
        kernels.responses_to_speck_weights,
        specks.shape[:2],
        specks=specks,
        noise=noise,
        median_noise=grid.median(noise, mask),
        films=films,
        median_brightness=grid.median(films, mask),
        mask=mask,
    )
    # Multiplying by the area under the Gaussian, in cells, makes a speck at its centre count as 1.
    gaussian_area = 2 * np.pi * (SPECK_CLUSTER_SIGMA / grid.cell_size) ** 2
    return grid.zero_outside(grid.blur(specks, SPECK_CLUSTER_SIGMA), mask, scale=gaussian_area)


def mass_scores(grid: FilmGrid, films: Array, tissue: Array) -> Array:
    """The contrast of the best round blob at each cell of `tissue`, over that of the texture around it."""
    backend, team_per_row = grid.backend, films.shape[:2]

    def blur_tissue(planes: Array, sigma: float) -> Array:
        return grid.blur(planes, sigma, tissue)

    def subtract(planes: Array, background: Array, *, magnitude: bool) -> Array:
        out = grid.empty(len(films))
        backend.launch(
            kernels.subtract_background,
            team_per_row,
            planes=planes,
            background=background,
            mask=tissue,
            magnitude=magnitude,
            out=out,
        )
        return out

    tissue_only = grid.zero_outside(films, tissue)
    detail = subtract(films, blur_tissue(tissue_only, BACKGROUND_SIGMA), magnitude=False)
    scores = backend.xp.zeros(films.shape, np.float32)
    for sigma in MASS_SIGMAS:
        backend.launch(
            kernels.keep_max_blob_response,
            team_per_row,
            planes=blur_tissue(detail, sigma),
            scale=np.float32((sigma / grid.cell_size) ** 2),
            responses=scores,
        )
    texture = subtract(*(blur_tissue(tissue_only, sigma) for sigma in TEXTURE_SIGMAS), magnitude=True)
    backend.launch(
        kernels.responses_to_mass_scores,
        team_per_row,
        scores=scores,
        texture=blur_tissue(texture, BACKGROUND_SIGMA),
        films=grid.blur(films, MASS_SIGMAS[0]),
        mask=grid.interior(tissue, MASS_MARGIN),
    )
    return scores


def rank_marks(grid: FilmGrid, scores: Array, film_shape: tuple[int, ...]) -> Array:
    """(n, MAX_MARKS, 3): the x and y, in the film's pixels, and the score of the highest peaks; then NaN."""
    xp, n = grid.backend.xp, len(scores)
    film_height, film_width = film_shape
    marks = xp.empty((n, MAX_MARKS, peaks.N_MARK_COLUMNS))
    grid.backend.launch(
        peaks.rank_peaks,
        (n, 1),
        scores=scores,
        peaks=grid.local_maxima(scores, radius=1),
        min_distance=MIN_MARK_DISTANCE / grid.cell_size,
        film_height=film_height,
        film_width=film_width,
        row_maxima=xp.empty(scores.shape[:2], np.float32),
        marks=marks,
    )
    return marks
