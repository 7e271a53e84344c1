"""The arithmetic of gpuseg in plain Python, compiled unchanged by both backends. Start at `team`."""
