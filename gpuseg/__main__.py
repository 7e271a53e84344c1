"""`python -m gpuseg` is the `gpuseg` command."""

from .cli import main

main()
