"""Which files in a folder are worth reading, and what is left of their names."""

import os

from .formats import FORMATS, SNIFF_BYTES, UNREAD, identify

SUFFIXES = (*(suffix for each in FORMATS for suffix in each.suffixes.split()), ".zarr")
TEMPORARY_SUFFIX = ".gpuseg-tmp"

_PICTURES = (*SUFFIXES, *UNREAD)
SIDECAR = "sidecar"
# What a search passes over. Some sidecars hold a picture, such as GDAL's overviews and a camera's thumbnails.
_KINDS = {
    suffix: kind
    for kind, suffixes in {
        "PDF": ".pdf",
        "video": ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .webm .wmv",
        "vector": ".ai .dxf .emf .eps .ps .svg .svgz .wmf",
        "archive": ".7z .bz2 .gz .npz .rar .tar .tgz .xz .zip .zst",
        "HDF5 or netCDF": ".h5 .hdf .hdf5 .nc",
        SIDECAR: ".aae .aux .j2w .jgw .ovr .pgw .prj .rrd .tfw .thm .wld .xmp",
    }.items()
    for suffix in suffixes.split()
}
_LITTER = frozenset(
    {
        *(".ds_store", "__macosx", ".appledouble", ".spotlight-v100", ".fseventsd", ".trash", ".trashes"),
        *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
        *("@eadir", "#recycle", ".@__thumb", "@recycle"),  # Synology and QNAP
        *(".thumbnails", ".ipynb_checkpoints", ".git", ".svn"),
    }
)


def is_temporary(name: str) -> bool:
    """Whether `atomic` made this file name."""
    return name.startswith(".") and name.endswith(TEMPORARY_SUFFIX)


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name was left by a system or a tool, not by the user."""
    name = name.lower()
    return name in _LITTER or name.startswith(("._", ".trash-", ".trashed-")) or is_temporary(name)


def is_candidate(path: str | os.PathLike[str]) -> bool:
    """Whether a file found in a folder should be read. Only an unknown extension makes it look inside."""
    parts = os.path.normpath(path).lower().split(os.sep)
    if is_litter(parts[-1]) or not _LITTER.isdisjoint(parts):
        return False
    if parts[-1].endswith(_PICTURES):
        return True
    if is_sidecar(path) or not os.path.isfile(path):  # opening a pipe would wait for ever
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            kind = identify(file.read(SNIFF_BYTES))
        return kind is not None and kind.telling
    except OSError:
        return True  # it may be an image: let the read fail where the user sees it


def is_sidecar(path: str | os.PathLike[str]) -> bool:
    """Whether a file only describes an image. `a.tif.msk` does, while a lone `a.msk` may be a picture."""
    root, suffix = os.path.splitext(os.fspath(path))
    if suffix.lower() == ".msk":
        return root.lower().endswith(_PICTURES) or os.path.isfile(root)
    return _KINDS.get(suffix.lower()) == SIDECAR or os.fspath(path).lower().endswith(".aux.xml")


def kind_passed_over(path: str) -> str | None:
    """What to count a file that is no candidate as. None for litter, and for a `.msk`, which is used."""
    name = os.path.basename(path).lower()
    if is_litter(name) or name.startswith("."):
        return None
    if is_sidecar(path):
        return None if name.endswith(".msk") and os.path.lexists(path[:-4]) else SIDECAR
    return _KINDS.get(os.path.splitext(name)[1], "other")


def stem(name: str) -> str:
    """`name` without its image extension. Other dots stay: DICOM files are often named 1.2.3.4.5."""
    root, suffix = os.path.splitext(name)
    return root if suffix.lower() in SUFFIXES else name
