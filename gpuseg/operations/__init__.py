"""What comes before or after a method: filters, resizing, clean-up of masks and measurement of objects."""
