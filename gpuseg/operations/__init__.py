"""What comes before or after a method: filters, clean-up, measurements and metrics."""
