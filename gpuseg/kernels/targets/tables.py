"""The columns and layers of the arrays by which `cells`, `smoothing` and `masks` treat each image its way.

Two levels of an image's pyramid matter to them. The pixels of the *cell level* are the *cells*, each of which
gets a background and a threshold. The *fine level* lies below it, and is the smoothed image that is compared
with those thresholds. A *tile* is the square of cells around one cell. *Contrast* is the plane, times the
image's polarity, minus the background, so objects always have a positive contrast.
"""

# The columns of `geometry`, which is (n, GEOMETRY_COLUMNS) int32. Radii are in cells.
CELL_LEVEL = 0
FINE_LEVEL = 1
FINE_START = 2  # where the fine level starts in `pyramid`, or its copy that is smoothed along lines
OPENING_RADIUS = 3  # of the morphological opening that estimates the background; 0 if there is none
BACKGROUND_RADIUS = 4  # of the mean filter that smooths the opening
SHARPNESS_RADIUS = 5  # of the maximum filter that gives SHARPNESS; 0 if sharpness is not used
TILE_RADIUS = 6
N_ITER = 7  # iterations of two-means in each tile
OVERHANG = 8  # 1 if the opening's window may hang over the scene's edge
SCENE_TOP, SCENE_LEFT, SCENE_HEIGHT, SCENE_WIDTH = range(9, 13)  # the scene's bounding box, in pixels
GEOMETRY_COLUMNS = 13

# The columns of `params`, which is (n, PARAM_COLUMNS) float32. `cells.set_thresholds` has their formula.
POLARITY = 0  # 1 if objects are higher in the plane than their background, and -1 if they are lower
OFFSET = 1  # the typical contrast of background pixels, which is added to BACKGROUND
FLOOR = 2  # the lowest contrast that counts as an object
THRESHOLD_FRACTION = 3  # the threshold is this fraction of the mean contrast of a tile's objects
SLOPE_FACTOR = 4  # the floor rises by this many times the background's change from one cell to the next
EDGE_RISE = 5  # the floor rises by this much with each cell towards the image's edge, when close to it
SPECK_FLOOR = 6  # the floor of a tile in which nearly nothing lies above the threshold
CEILING = 7  # a contrast that always counts as an object
BLUR_PENALTY = 8  # the floor rises by up to this much in cells that have no sharp edge nearby
SHARPNESS_SCALE = 9  # the reciprocal of the SHARPNESS at which an edge is in focus
BLACK_LEVEL = 10  # black, in the units of BACKGROUND; infinite if shade is to make no difference
BRIGHTNESS_SCALE = 11  # the reciprocal of the brightness of the lit paper
FINE_WEIGHT = 12  # from 0 to 1: the weight of the fine level in a pixel's smoothed value
BLUR_WEIGHT = 13  # from 0 to 1: how far the fine level is replaced by its 3 x 3 binomial blur
PARAM_COLUMNS = 14

# The columns of `surfaces`, which is (n, SURFACE_COLUMNS) float32. The first six are the coefficients of a
# quadratic in u and v, which run from -0.5 to 0.5 across and down the scene's bounding box.
TERM_1, TERM_V, TERM_U, TERM_VV, TERM_UU, TERM_UV = range(6)
N_TERMS = 6
LARGE_OBJECT_CONTRAST = 6  # of the objects that are too large for the opening, in images that have one
SURFACE_COLUMNS = 7

# The layers of `grids`, which is (n, N_LAYERS, rows, columns) float32. An image's cells start `rows.MARGIN`
# cells from the top and the left, and have as wide a margin below and to the right.
BACKGROUND = 0  # of the plane times the polarity
SHARPNESS = 1  # the highest of the PEAKS nearby
THRESHOLD = 2  # of the plane times the polarity
N_LAYERS = 6
# To save memory, layers 3 to 5 hold intermediate results in turn. These are in the order of their writing,
# and each has been read for the last time before the next one with its number is written.
CELL_MEANS = 3  # the cell level times the polarity
PEAKS = 4  # the most by which a pixel within the cell exceeds the mean of its four neighbours
ERODED = 4  # the minimum filter of CELL_MEANS
OPENED = 3  # the maximum filter of ERODED
CELL_SHARE = 3  # the share of the cell that lies above its threshold
CELL_CONTRAST = 4  # the contrast of that part, times its share
TILE_SHARE = 5  # the sum of CELL_SHARE over the tile
TILE_CONTRAST = 3  # the sum of CELL_CONTRAST over the tile
