"""Files at addresses that fsspec knows. They are copied to a temporary folder, and read like any other."""
