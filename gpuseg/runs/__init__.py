"""Folders in, folders out.

A `job.Job` turns input paths into written files and rows, and knows nothing of the run around it.
`loop.run` does the rest: it finds the inputs, skips what is done, streams the job over a thread pool,
and writes the tables and the report. This file imports nothing, which keeps `gpuseg --help` quick.
"""
