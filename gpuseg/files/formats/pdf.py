"""Read PDF with PDFium, which the extra `pdf` installs.

Every page is rendered, so that masks, decode arrays, colour spaces and layers count as they do in a viewer.
`pdf_layout` chooses a grid on which a scan's pixels come out exactly as they are stored.
"""

import ctypes
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np

from ...picture import Picture
from ..errors import ReadError, pages_differ, truncated
from ..open_file import OpenFile
from ..pixels import one_frame, to_picture
from ..resolution import dpi_of_planes

try:
    import pypdfium2 as pdfium
    from pypdfium2 import raw

    from .pdf_layout import Layout, PlacedImage, lay_out
except ImportError:
    raise ReadError("reading PDF needs an extra: pip install 'gpuseg[pdf]'") from None

# PDFium is not thread-safe, even for different documents.
_LOCK = threading.RLock()
# A document keeps the data of each page that it has loaded, so it is opened anew after so many bytes.
_MAX_CACHED_BYTES = 1 << 24
_TAIL_BYTES = 1 << 16  # The end mark is sought in so many bytes, since some programs pad their files.


class PdfPages:
    """A `PageReader`."""

    def __init__(self, source: OpenFile) -> None:
        self._source, self._cached_bytes = source, 0
        self._stream = source.stream()
        # PDFium would repair a truncated file in silence, and show its missing images as blank paper.
        self._stream.seek(max(0, source.size - _TAIL_BYTES))
        tail = self._stream.read()
        if (end := tail.rfind(b"%%EOF")) < 0 or b" obj" in tail[end:]:
            raise truncated("the PDF has no end mark")
        with _LOCK:
            self._document = self._open()
            self._count = len(self._document)

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        with _LOCK:
            self._document.close()

    def _open(self) -> Any:
        try:
            return pdfium.PdfDocument(self._stream)
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise ReadError("the PDF is encrypted: save a copy without a password") from None
            raise ReadError("truncated or damaged PDF file: no page of it can be found") from error

    @contextmanager
    def _page(self, number: int) -> Iterator[tuple[Any, Layout]]:
        with _LOCK:
            if self._cached_bytes > _MAX_CACHED_BYTES:
                self._document.close()
                self._document, self._cached_bytes = self._open(), 0
            with closing(self._document[number]) as page:
                layout = lay_out(page)
                self._source.check_size(*layout.shape)
                self._cached_bytes += sum(image.n_bytes for image in layout.images)
                for image in layout.images:  # A small page may hold a huge image.
                    self._source.check_size(image.rows, image.columns)
                yield page, layout

    def shape(self, number: int) -> tuple[int, int]:
        with self._page(number) as (_, layout):
            return layout.shape

    def size(self, number: int) -> int:
        height, width = self.shape(number)
        return height * width

    def read(self, number: int) -> Picture:
        with self._page(number) as (page, layout):
            samples = _render(page, layout)
            # PDFium draws nothing for an image that it cannot find or decode. Checking decodes it again, so
            # that is spared where the page is one image and shows something.
            is_one_image = layout.has_only_images and len(layout.images) == 1
            if not (is_one_image and samples[::16].min() < 255) and not self._has_its_images(layout):
                raise ReadError("truncated or damaged PDF file: its image cannot be decoded")
            streams = [(image, *image.filter_and_data()) for image in layout.images]
        for image, name, data in streams:
            _check_stream(image, name, data)
        return to_picture(one_frame(samples), dpi=layout.dpi)

    def _has_its_images(self, layout: Layout) -> bool:
        if layout.is_empty:
            return bool(raw.FPDF_DocumentHasValidCrossReferenceTable(self._document))
        for image in layout.images:
            if not (bitmap := raw.FPDFImageObj_GetBitmap(image.handle)):
                return False
            raw.FPDFBitmap_Destroy(bitmap)
        return True


@contextmanager
def open_pages(source: OpenFile) -> Iterator[PdfPages]:
    with closing(PdfPages(source)) as pages:
        yield pages


def read(source: OpenFile) -> Picture:
    """Pages of one size make a stack, which is in colour if any of them is."""
    with open_pages(source) as pages:
        if len(pages) == 1:
            return pages.read(0)
        shape = pages.shape(0)
        for other in map(pages.shape, range(1, len(pages))):
            if other != shape:
                raise pages_differ(*(f"{width} x {height}" for height, width in (shape, other)))
        source.check_size(*shape, len(pages))
        pictures = [pages.read(number) for number in range(len(pages))]
    model = max(pictures, key=lambda each: each.pixels.ndim)
    pixels = np.empty((len(pictures), *model.pixels.shape), np.uint8)
    for plane, each in zip(pixels, pictures, strict=True):
        plane[...] = each.pixels if each.pixels.ndim == plane.ndim else each.pixels[..., None]
    return replace(model, pixels=pixels, **dpi_of_planes([each.dpi for each in pictures]))


def _render(page: Any, layout: Layout) -> np.ndarray:
    """The page on white paper, as (H, W) or RGB."""
    height, width = layout.shape
    if height * width * (1 if layout.is_grey else 3) >= 2**32:
        raise ReadError(f"a PDF page of {width} x {height} pixels is too large to render")
    samples = np.full(layout.shape if layout.is_grey else (*layout.shape, 3), 255, np.uint8)
    kind = raw.FPDFBitmap_Gray if layout.is_grey else raw.FPDFBitmap_BGR
    bitmap = raw.FPDFBitmap_CreateEx(
        width, height, kind, ctypes.c_void_p(samples.ctypes.data), samples.strides[0]
    )
    if not bitmap:
        raise MemoryError
    boxes = page.get_mediabox(False), page.get_cropbox(False), page.get_bbox()
    try:
        for image in layout.images:
            image.fit_to_whole_pixels()
        page.set_mediabox(*layout.box)
        page.set_cropbox(*layout.box)
        flags = raw.FPDF_ANNOT | (0 if layout.is_grey else raw.FPDF_REVERSE_BYTE_ORDER)
        raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, flags)
    finally:  # The document keeps the boxes, and the page may be read again.
        page.set_mediabox(*(boxes[0] or boxes[2]))
        page.set_cropbox(*(boxes[1] or boxes[2]))
        raw.FPDFBitmap_Destroy(bitmap)
    return samples


def _check_stream(image: PlacedImage, name: str, data: bytes) -> None:
    """Refuse an image whose data stops early or is corrupt, which PDFium would fill in."""
    if name in ("DCTDecode", "JPXDecode") and data.rfind(b"\xff\xd9", max(0, data.rfind(b"\xff\xda"))) < 0:
        raise truncated("an image in the PDF has no end mark")
    if name == "FlateDecode":
        limit = image.rows * (
            8 * image.columns + 1
        )  # Four channels of 16 bits, and a byte for the predictor.
        with suppress(imagecodecs.DeflateError):
            if len(imagecodecs.deflate_decode(data, out=np.empty(limit, np.uint8).data)) >= image.min_bytes:
                return
        # zlib is slower, but takes a stream whose checksum was left out. That one must end with a row.
        length = len(zlib.decompressobj().decompress(data, limit))
        if length < image.min_bytes or length % image.rows:
            raise truncated("an image in the PDF holds less data than its size needs")
