"""Make a file appear whole or not at all, whenever the process is killed.

A file is written under a temporary name in the same folder, and then renamed. Where the system can, a new
file is instead written with no name, and then given one.
"""

import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from .names import TEMPORARY_SUFFIX, is_temporary
from .zarr_folders import is_zarr

_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_UNNAMED_FLAG = getattr(os, "O_TMPFILE", 0)  # Only Linux has it.
# This goes into file names beside the process id, which may be the same on two machines that share a folder.
PROCESS_TOKEN = os.urandom(4).hex()
_temporary_numbers = itertools.count()

# A hook takes a file's path, its content as bytes or as the path of a temporary file, and whether it may
# replace another file.
Hook = Callable[[str, bytes | str, bool], None]
_hook: ContextVar[Hook | None] = ContextVar("hook", default=None)


@contextmanager
def before_replacing(hook: Hook) -> Iterator[None]:
    """In this context, every writer of this thread calls `hook` just before its file appears."""
    token = _hook.set(hook)
    try:
        yield
    finally:
        _hook.reset(token)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, renamed to it on success and removed on failure."""
    with replacing(os.fspath(path)) as temporary:
        yield Path(temporary)


@contextmanager
def replacing(path: str, data: bytes | None = None) -> Iterator[str]:
    """`atomic` for a path as a string. `data` is the file's content, if known, for the hook."""
    folder, name = os.path.split(path)
    if is_temporary(name):  # The caller is inside `atomic`, which will rename the file.
        yield path
        return
    temporary = _temporary_path(folder, name)
    try:
        yield temporary
        if hook := _hook.get():
            hook(path, temporary if data is None else data, True)
        if name.endswith(".zarr"):  # A rename cannot replace a folder.
            remove(path)
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            remove(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            error.filename = path  # Report the name that the user knows, not the temporary one.
        raise


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    path = os.fspath(path)
    if not (_UNNAMED_FLAG and _create(path, data)):
        with replacing(path, data) as temporary:
            descriptor = os.open(temporary, _WRITE_FLAGS, 0o666)
            try:
                _write_all(descriptor, data)
            finally:
                os.close(descriptor)


def _create(path: str, data: bytes) -> bool:
    """Write an unnamed file and link it. False if the name is taken, or the file system cannot do this.

    This changes the folder once where a rename changes it three times, and workers wait for each other there.
    """
    folder, name = os.path.split(path)
    if is_temporary(name):
        return False
    try:
        descriptor = os.open(folder or ".", os.O_WRONLY | _UNNAMED_FLAG, 0o666)
    except OSError:
        return False
    try:
        _write_all(descriptor, data)
        if hook := _hook.get():
            hook(path, data, False)
        # An absolute path ignores `src_dir_fd`, but without it Python calls `link`, which follows no link.
        os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
    except OSError:  # If the fault is real, the other way meets it too and names the file.
        return False
    finally:
        os.close(descriptor)
    return True


def _write_all(descriptor: int, data: bytes) -> None:
    """For a small file, making a Python file object would take longer than the writing."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def remove(path: str | os.PathLike[str]) -> None:
    """Delete an output, if there is one: a file, or a Zarr folder. Any other folder stays."""
    folder, name = os.path.split(path)
    if os.path.isfile(path) or (os.path.islink(path) and is_zarr(path)):
        os.unlink(path)
    elif is_temporary(name):
        shutil.rmtree(path, ignore_errors=True)
    elif is_zarr(path):
        # Rename it first, so that a killed process cannot leave half an array under the real name.
        os.rename(path, temporary := _temporary_path(folder, name))
        shutil.rmtree(temporary)


def _temporary_path(folder: str, name: str) -> str:
    # Only the suffix of the real name is used, since that name may already be as long as the system allows.
    suffix = os.path.splitext(name)[1][:8]
    return os.path.join(
        folder, f".{PROCESS_TOKEN}-{os.getpid()}-{next(_temporary_numbers)}{suffix}{TEMPORARY_SUFFIX}"
    )
