"""Choose the grid of pixels on which a PDF's page is rendered, from the images that it holds.

Lengths are in points, along the axes of the page before its rotation.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

from ..resolution import Dpi

Box = tuple[float, float, float, float]  # left, bottom, right, top

_POINTS_PER_INCH = 72
_DEFAULT_DPI = 300.0  # for a page that is no scan
# Under text or drawings, an image of less than this is a backdrop. Nor does a layer count at over the second.
_MIN_DPI, _MAX_DPI = 100, 1200
_MIN_LAYER_SHARE = 0.02  # of the images' area. A smaller layer, such as a logo, does not set the resolution.
_MARGIN = 0.05  # in pixels, for rounding errors
_GREY_SPACES = (raw.FPDF_COLORSPACE_DEVICEGRAY, raw.FPDF_COLORSPACE_CALGRAY, raw.FPDF_COLORSPACE_ICCBASED)
_INVISIBLE = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class PlacedImage:
    """An image on a loaded page. `outer` is the matrix of the forms that it lies in."""

    def __init__(self, handle: Any, outer: PdfMatrix) -> None:
        self.handle = handle
        columns, rows = ctypes.c_uint(), ctypes.c_uint()
        raw.FPDFImageObj_GetImagePixelSize(handle, columns, rows)
        self.columns, self.rows = columns.value, rows.value
        self.min_bytes = self.rows * -(-self.columns // 8)  # of its samples, at one bit each
        self.n_bytes: int = raw.FPDFImageObj_GetImageDataRaw(handle, None, 0)
        matrix = _matrix_of(handle).multiply(outer)
        self.box: Box = matrix.on_rect(0, 0, 1, 1)
        self.area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
        sides = [(self.columns, math.hypot(matrix.a, matrix.b)), (self.rows, math.hypot(matrix.c, matrix.d))]
        # The number of pixels and their length, along x and along y.
        self.sides = sides[::-1] if abs(matrix.b) > abs(matrix.a) else sides
        left, bottom, right, top = self.box
        self.is_upright = math.isclose((right - left) * (top - bottom), self.area, rel_tol=1e-4)

    def _first_filter(self) -> str:
        name = ctypes.create_string_buffer(64)
        raw.FPDFImageObj_GetImageFilter(self.handle, 0, name, len(name))
        return name.value.decode("latin-1")

    def filter_and_data(self) -> tuple[str, bytes]:
        """Its stream as stored, and the name of the code that this is in; "" if there are several."""
        if raw.FPDFImageObj_GetImageFilterCount(self.handle) != 1:
            return "", b""
        data = ctypes.create_string_buffer(self.n_bytes)
        raw.FPDFImageObj_GetImageDataRaw(self.handle, data, self.n_bytes)
        return self._first_filter(), data.raw

    def is_grey(self, page: Any) -> bool:
        if self._first_filter() == "JPXDecode":  # PDFium would decode it to find out.
            return False
        metadata = raw.FPDF_IMAGEOBJ_METADATA()
        raw.FPDFImageObj_GetImageMetadata(self.handle, page, metadata)
        return 0 < metadata.bits_per_pixel <= 8 and metadata.colorspace in _GREY_SPACES

    def fit_to_whole_pixels(self) -> None:
        """PDFium stretches an image over each pixel that it touches, so a rounding error would blur it."""
        x, y = _MARGIN / self.columns, _MARGIN / self.rows
        smaller = PdfMatrix(1 - 2 * x, 0, 0, 1 - 2 * y, x, y).multiply(_matrix_of(self.handle))
        raw.FPDFPageObj_SetMatrix(self.handle, smaller.to_raw())


class Layout(NamedTuple):
    box: Box  # the part of the page that is rendered
    shape: tuple[int, int]  # after the page's rotation, like `dpi`
    dpi: Dpi
    images: list[PlacedImage]
    is_empty: bool
    page: Any
    has_only_images: bool

    @property
    def is_grey(self) -> bool:
        """Whether it is sure to have no colour, and so can be rendered faster."""
        return self.has_only_images and all(image.is_grey(self.page) for image in self.images)


def lay_out(page: Any) -> Layout:
    images, has_text, has_drawings = [], False, False
    for kind, handle, outer in _objects(page, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, PdfMatrix()):
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            images.append(PlacedImage(handle, outer))
        elif kind == raw.FPDF_PAGEOBJ_TEXT:
            has_text = has_text or raw.FPDFTextObj_GetTextRenderMode(handle) not in _INVISIBLE
        else:
            has_drawings = True
    box, is_empty = page.get_bbox(), not (images or has_text or has_drawings)
    shown = [image for image in images if image.area and image.min_bytes and _common(image.box, box)]
    has_only_images = not (has_text or has_drawings)
    density, origin = (_DEFAULT_DPI / _POINTS_PER_INCH,) * 2, (box[0], box[3])
    if has_only_images and len(shown) == 1 and shown[0].is_upright:
        box = _common(shown[0].box, box) or box
        density, origin = _density(shown), (shown[0].box[0], shown[0].box[3])
    elif layer := _finest_layer(shown):
        covered = sum(image.area for image in shown) / ((box[2] - box[0]) * (box[3] - box[1]))
        is_fine = min(_density(layer)) * _POINTS_PER_INCH > _MIN_DPI - 1
        if has_only_images or (is_fine and (covered > 0.5 or not has_text)):
            largest = max(layer, key=lambda image: image.area)
            density, origin = _density(layer), (largest.box[0], largest.box[3])
    (left, right, width), (bottom, top, height) = (
        _on_grid(box[axis], box[axis + 2], origin[axis], density[axis]) for axis in (0, 1)
    )
    x, y = (_rounded(each * _POINTS_PER_INCH) for each in density)
    shape, dpi = ((width, height), (y, x)) if page.get_rotation() % 180 else ((height, width), (x, y))
    is_plain = has_only_images and not raw.FPDFPage_GetAnnotCount(page)
    return Layout((left, bottom, right, top), shape, dpi, shown, is_empty, page, is_plain)


def _objects(parent: Any, count: Any, get: Any, outer: PdfMatrix) -> Iterator[tuple[int, Any, PdfMatrix]]:
    """The type, handle and outer matrix of each object in a page or a form. PDFium limits their nesting."""
    for index in range(count(parent)):
        handle = get(parent, index)
        if (kind := raw.FPDFPageObj_GetType(handle)) == raw.FPDF_PAGEOBJ_FORM:
            inner = _matrix_of(handle).multiply(outer)
            yield from _objects(handle, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, inner)
        else:
            yield kind, handle, outer


def _matrix_of(handle: Any) -> PdfMatrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(handle, matrix)
    return PdfMatrix.from_raw(matrix)


def _common(a: Box, b: Box) -> Box | None:
    left, bottom, right, top = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return (left, bottom, right, top) if left < right and bottom < top else None


def _density(layer: list[PlacedImage]) -> tuple[float, float]:
    """The pixels in a point along x and y, over all the pieces of a layer."""
    x, y = (
        sum(image.sides[axis][0] for image in layer) / sum(image.sides[axis][1] for image in layer)
        for axis in (0, 1)
    )
    return x, y


def _finest_layer(images: list[PlacedImage]) -> list[PlacedImage]:
    """The images of the highest resolution that matters: a scan's strips, or its layer of text."""
    layers = defaultdict(list)
    for image in images:
        if (dpi := max(_density([image])) * _POINTS_PER_INCH) <= _MAX_DPI + 1:
            layers[round(math.log(dpi, 1.05))].append(image)
    least = _MIN_LAYER_SHARE * sum(image.area for image in images)
    steps = [step for step, layer in layers.items() if sum(image.area for image in layer) >= least]
    return layers[max(steps)] if steps else []


def _on_grid(low: float, high: float, origin: float, density: float) -> tuple[float, float, int]:
    """The nearest edges of pixels, on a grid that has one at `origin`, and the pixels between them."""
    first = round((low - origin) * density)
    count = max(1, round((high - origin) * density) - first)
    return origin + first / density, origin + (first + count) / density, count


def _rounded(dpi: float) -> float:
    """A page's size is often given in whole points, which turns 300 dpi into 300.1."""
    return float(round(dpi)) if math.isclose(dpi, round(dpi), rel_tol=5e-4) else round(dpi, 3)
