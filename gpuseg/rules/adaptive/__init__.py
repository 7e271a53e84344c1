"""The kernels of `adaptive_kmeans`, in the order that they run: `plane`, `cells`, `ground`, `cuts`."""
