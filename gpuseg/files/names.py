"""Decide from its name which file in a folder is an image, and strip image extensions from names.

A sidecar is a file that lies beside an image and describes it, such as `a.tif.aux.xml`. A system file is one
that an operating system or a tool leaves behind, such as `Thumbs.db`.
"""

import os

from .formats import FORMATS, SNIFF_BYTES, UNSUPPORTED_SUFFIXES, identify

SUFFIXES = (*(suffix for each in FORMATS for suffix in each.suffixes.split()), ".zarr")
TEMPORARY_SUFFIX = ".gpuseg-tmp"

_IMAGE_SUFFIXES = (*SUFFIXES, *UNSUPPORTED_SUFFIXES)
SIDECAR = "sidecar"
# The kinds of file that a folder search skips and counts, by suffix. Sidecars are skipped even if they hold a
# picture, as GDAL's overviews and a camera's thumbnails do.
_OTHER_FILE_KINDS = {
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
_SYSTEM_NAMES = frozenset(
    {
        *(".ds_store", "__macosx", ".appledouble", ".spotlight-v100", ".fseventsd", ".trash", ".trashes"),
        *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
        *("@eadir", "#recycle", ".@__thumb", "@recycle"),  # Synology and QNAP
        *(".thumbnails", ".ipynb_checkpoints", ".git", ".svn"),
    }
)


def is_temporary(name: str) -> bool:
    """Whether this is the name of a temporary file of `writing.atomic`."""
    return name.startswith(".") and name.endswith(TEMPORARY_SUFFIX)


def is_system_file(name: str) -> bool:
    """Whether a file or folder of this name was left by a system or a tool, not by the user."""
    name = name.lower()
    return name in _SYSTEM_NAMES or name.startswith(("._", ".trash-", ".trashed-")) or is_temporary(name)


def is_candidate(path: str | os.PathLike[str]) -> bool:
    """Whether a file found in a folder should be read. It is opened only if its extension is unknown."""
    parts = os.path.normpath(path).lower().split(os.sep)
    if is_system_file(parts[-1]) or not _SYSTEM_NAMES.isdisjoint(parts):
        return False
    if parts[-1].endswith(_IMAGE_SUFFIXES):
        return True
    # Opening a named pipe would block for ever.
    if is_sidecar(path) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            kind = identify(file.read(SNIFF_BYTES))
        return kind is not None and kind.distinctive
    except OSError:
        # It may be an image, so let the read fail later, where the error is reported.
        return True


def is_sidecar(path: str | os.PathLike[str]) -> bool:
    """Whether a file only describes an image. `a.tif.msk` does, while a lone `a.msk` may be a picture."""
    root, suffix = os.path.splitext(os.fspath(path))
    if suffix.lower() == ".msk":
        return root.lower().endswith(_IMAGE_SUFFIXES) or os.path.isfile(root)
    return _OTHER_FILE_KINDS.get(suffix.lower()) == SIDECAR or os.fspath(path).lower().endswith(".aux.xml")


def kind_passed_over(path: str) -> str | None:
    """The kind under which the summary counts a skipped file, or None if it is not counted.

    System files and hidden files are not counted. Nor is the `.msk` of an image, since it is read with it.
    """
    name = os.path.basename(path).lower()
    if is_system_file(name) or name.startswith("."):
        return None
    if is_sidecar(path):
        return None if name.endswith(".msk") and os.path.lexists(path[:-4]) else SIDECAR
    return _OTHER_FILE_KINDS.get(os.path.splitext(name)[1], "other")


def stem(name: str) -> str:
    """`name` without its image extension. Other dots stay: DICOM files are often named 1.2.3.4.5."""
    root, suffix = os.path.splitext(name)
    return root if suffix.lower() in SUFFIXES else name
