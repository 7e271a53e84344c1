"""What every method shares: its inputs as batches, their way through a device, and its result."""
