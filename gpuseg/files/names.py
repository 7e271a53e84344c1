"""Decide which files in a folder are images, mostly from their names, and strip image extensions.

A sidecar is a file that lies beside an image and describes it, such as `a.tif.aux.xml`. A system file is one
that an operating system or a tool leaves behind, such as `Thumbs.db`.
"""

import os

from . import world_files
from .formats import FORMATS, NIFTI, SNIFF_BYTES, UNSUPPORTED_SUFFIXES, identify

# Those that gpuseg reads. A Zarr array is a folder, so it has no signature and is not among `FORMATS`.
SUFFIXES = (*(suffix for each in FORMATS for suffix in each.suffixes.split()), ".zarr")
VIDEO_SUFFIXES = tuple(s for each in FORMATS if each.module == "video" for s in each.suffixes.split())
GZIPPED_NIFTI = ".nii.gz"
TEMPORARY_SUFFIX = ".gpuseg-tmp"

# An image that gpuseg cannot read is an input all the same, so that it fails with a reason and is not missed.
_IMAGE_SUFFIXES = (*SUFFIXES, *UNSUPPORTED_SUFFIXES)
SIDECAR, VIDEO = "sidecar", "video"
# The heading under which a run's closing summary counts a file that is no image, by suffix. Sidecars are
# skipped even if they hold a picture, as GDAL's overviews and a camera's thumbnails do.
_OTHER_FILE_KINDS = {
    suffix: kind
    for kind, suffixes in {
        VIDEO: " ".join(VIDEO_SUFFIXES),
        "vector": ".ai .dxf .emf .eps .ps .svg .svgz .wmf",
        "archive": ".7z .bz2 .gz .npz .rar .tar .tgz .xz .zip .zst",
        "HDF5 or netCDF": ".h5 .hdf .hdf5 .nc",
        SIDECAR: ".aae .aux .lifext .ovr .prj .rrd .thm .xmp " + " ".join(world_files.SUFFIXES),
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
    """Whether this is the name of a temporary file of `atomic_writes`."""
    return name.startswith(".") and name.endswith(TEMPORARY_SUFFIX)


def is_system_file(name: str) -> bool:
    """Whether a file or folder of this name was left by a system or a tool, not by the user."""
    name = name.lower()
    return name in _SYSTEM_NAMES or name.startswith(("._", ".trash-", ".trashed-")) or is_temporary(name)


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def is_candidate(path: str | os.PathLike[str]) -> bool:
    """Whether a file found in a folder should be read. Failing its extension, its first bytes decide.

    A video is no candidate, since that depends on what else the folder holds.
    """
    name = os.path.basename(path).lower()
    if is_system_file(name) or is_sidecar(path) or is_video(name):
        return False
    if name.endswith(_IMAGE_SUFFIXES):
        return True
    if name.endswith(".ai"):  # Illustrator's drawings start as a PDF does.
        return False
    if not os.path.isfile(path):  # opening a named pipe would block for ever
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            image_format = identify(file.read(SNIFF_BYTES))
        # Some signatures are so short that a text file could start with one by chance.
        return image_format is not None and image_format.distinctive
    except OSError:
        # It may be an image, so let the read fail later, where the error is reported.
        return True


def is_sidecar(path: str | os.PathLike[str]) -> bool:
    """Whether a file only describes an image.

    `a.tif.msk` is GDAL's mask of the valid pixels of `a.tif`, while a lone `a.msk` may be a picture.
    """
    root, suffix = os.path.splitext(os.fspath(path))
    if suffix.lower() == ".msk":
        return root.lower().endswith(_IMAGE_SUFFIXES) or os.path.isfile(root)
    return _OTHER_FILE_KINDS.get(suffix.lower()) == SIDECAR or os.fspath(path).lower().endswith(".aux.xml")


def kind_passed_over(path: str) -> str | None:
    """The heading under which a run's summary counts a skipped file, or None if it is not counted.

    System files and hidden files are not counted. Nor is a `.msk` whose image exists, since that uses it.
    """
    name = os.path.basename(path).lower()
    if is_system_file(name) or name.startswith("."):
        return None
    if is_sidecar(path):
        return None if name.endswith(".msk") and os.path.lexists(path[:-4]) else SIDECAR
    return _OTHER_FILE_KINDS.get(os.path.splitext(name)[1], "other")


def is_video(path: str) -> bool:
    """Whether a name is that of a video."""
    return path.lower().endswith(VIDEO_SUFFIXES)


def is_nifti(path: str | os.PathLike[str]) -> bool:
    """Whether a name is that of a NIfTI file."""
    return os.fspath(path).lower().endswith(tuple(NIFTI.suffixes.split()))


def split_suffix(name: str) -> tuple[str, str]:
    """Like `os.path.splitext`, but ".nii.gz" is one suffix."""
    root, suffix = os.path.splitext(name)
    if name[-len(GZIPPED_NIFTI) :].lower() == GZIPPED_NIFTI:
        root, inner = os.path.splitext(root)
        return root, inner + suffix
    return root, suffix


def stem(name: str) -> str:
    """`name` without an extension of `SUFFIXES`. Other dots stay: DICOM files are often named 1.2.3.4.5."""
    root, suffix = split_suffix(name)
    return root if suffix.lower() in SUFFIXES else name
