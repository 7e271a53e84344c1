"""The program behind `scripts/check-gpu`. It runs stages, each of which has one or more steps."""
