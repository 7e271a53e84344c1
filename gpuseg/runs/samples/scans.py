"""Two yellowed pages, with a shadow, stains, and writing that shows through from the back."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage.filters import gaussian

from .drawing import Files, encoded, photographed, texture

SHAPE = (480, 900)
PAGES = (
    """Monday, 3 May
The wind came round to the west at noon,
and we left the harbour on the ebb. We
carry 40 barrels of salt, 12 bales of wool
and the mail for the islands. The glass
is steady, and all hands are well.""",
    """Tuesday, 4 May
Fog until ten, then a fair breeze. We
passed the outer light at four o'clock,
and anchored in 7 fathoms off the quay.
The mail went ashore with the mate, who
brought back bread and fresh water.""",
)


def draw() -> Files:
    rng = np.random.default_rng(3)
    inks = [_typeset(text) for text in PAGES]
    for number, (ink, back) in enumerate(zip(inks, inks[::-1], strict=True), 1):
        shadow = 1 - 0.6 * np.exp(-np.arange(SHAPE[1]) / 220)  # towards the book's spine
        stains = 1 - 0.12 * texture(rng, SHAPE, 30).clip(0.5, 2.5)
        show_through = 1 - 0.12 * gaussian(np.roll(back[:, ::-1], 25, axis=0), 2.5)
        scene = (shadow * stains * show_through * (1 - 0.7 * ink))[..., None] * (250, 236, 200)
        yield f"pages/{number}.jpg", encoded(photographed(rng, scene, 3), "jpeg", quality=90, dpi=(300, 300))
        yield f"truth/{number}.png", encoded(ink > 0.5)


def _typeset(text: str) -> np.ndarray:
    """How much of each pixel the ink covers."""
    page = Image.new("L", SHAPE[::-1])
    ImageDraw.Draw(page).multiline_text((50, 45), text, 255, ImageFont.load_default(42), spacing=24)
    return np.asarray(page) / 255
