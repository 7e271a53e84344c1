"""What a command that fills a folder does to each input.

A `job.Job` is made of a reader (`readers`), a pipeline (`segment` or `mammogram`, on the base in `pipeline`)
and writers (`writers`). A new output is a writer, a new decoder a reader, and a new command a pipeline.
"""
