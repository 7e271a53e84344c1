"""The GPU path, proved with no GPU."""
