"""Constants that several rules share, and that each launch sets as keywords of `Backend.run`."""

from typing import Any

from .team import f32, f64

STEP = 3  # values from one pixel to the next: 4 skips an alpha channel
CHANNELS = 1
NARROW = True  # pixels are integers of up to 16 bits
MASKED = False  # some pixels are invalid
ROUNDING = 0.0  # added to a result before it becomes a `level`: 0.5 for unsigned integers
level: Any = f64  # the type that pixels are written or compared in
real: Any = f32  # the type of arithmetic
