"""Who does a job, and how much of it at once: threads, worker processes or a Dask cluster."""
