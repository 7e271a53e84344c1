"""What `scripts/check-gpu` does."""
