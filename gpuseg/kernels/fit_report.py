"""The layout of a fit's report: the (3, n) int64 array in which clustering kernels record their progress.

It has a column for each of n images, and stays on the device, so that the host need not wait for a kernel.
"""

REPORT_ROWS = 3
N_CLUSTERS = 0  # the clusters in use: fewer than k if the image has too few distinct values
N_ITER = 1  # the iterations that have been run

# A grey fit takes one launch, so its last row is a flag. A colour fit takes many, so its last row is a state.
HAS_CONVERGED = 2
STATE = 2

# The values of the row STATE. The kernels that iterate skip an image that is not RUNNING.
RUNNING = 0
CONVERGED = 1
NEEDS_CENTRES = 2  # it has fewer clusters than were asked for, and waits for the host to add some
STOPPED = 3  # it has reached the limit on iterations, or is to be left as it is
