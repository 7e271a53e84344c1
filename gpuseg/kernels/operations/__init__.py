"""Kernels that filter, stretch, resample and sum pixels."""
