"""The kernels of the tile-wise K-means that every target shares. See `methods.finding.tiles`."""
