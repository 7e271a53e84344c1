"""The rows of the arrays that `Backend.count_overlap` and `Backend.sum_errors` return.

Each array has one column for each image. Only pixels that are *scored* count: those that are valid, finite in
both images, and not of the value that is to be ignored.
"""

# The rows of `count_overlap`, which are counts of pixels.
SCORED = 0
PREDICTED = 1  # The predicted mask is not zero.
ACTUAL = 2  # The ground truth is not zero.
INTERSECTION = 3  # Neither is zero.
OVERLAP_ROWS = 4

# The further rows for a ground truth that may be a trimap, in which a grey band marks uncertain pixels.
TRUTH_GREY = 4
TRUTH_WHITE = 5
PREDICTED_ON_GREY = 6
TRIMAP_ROWS = 7
TRIMAP_GREY, TRIMAP_WHITE = 128, 255  # the pixel values of the band and of the object

# The rows of `sum_errors`. A sample is one channel of one pixel.
SQUARED_ERROR = 0  # the sum of the squared differences
DENOMINATOR = 1  # the number of samples or, for a normalised error, the sum of the original's squares
PEAK = 2  # the largest magnitude in the original
ERROR_ROWS = 3
