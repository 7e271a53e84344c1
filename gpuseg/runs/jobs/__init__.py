"""What a command does to each input. A new command that fills a folder starts with a `job.Job`."""
