"""A store is a bucket or a server. It lists and fetches objects, and its errors hold no keys."""

import errno
import os
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, unquote

from ...addresses import Address, without_keys

# So many requests are in flight at once, which hides the latency of each.
N_REQUESTS = 32
# Besides 404, these are what web servers answer to a name that they do not serve.
_REFUSED_NAME = (400, 405, 406, 410, 415, 422)
_VERSION_FIELDS = (
    "ETag",
    "etag",
    "generation",
    "md5Hash",
    "Last-Modified",
    "last_modified",
    "mtime",
    "modify",
)

Method = TypeVar("Method", bound=Callable[..., Any])


class StoredObject(NamedTuple):
    name: str  # from the bucket or host on, as in `Address.place`
    size: int  # 0 if the store does not tell it
    version: str  # changes whenever the content does


Finder = Callable[[str], StoredObject | None]  # gives the object of a name, if there is one


def request(method: Method) -> Method:
    """Make a method of a store raise only `OSError`, with a message that holds no key."""

    @wraps(method)
    def wrapped(store: "Store", *args: Any, **keywords: Any) -> Any:
        try:
            return method(store, *args, **keywords)
        except Exception as error:  # Each store's library has exceptions of its own.
            failure = _failure(error, store.address)
        raise failure  # out here, so that no traceback shows the library's exception

    return cast("Method", wrapped)


def _failure(error: BaseException, address: Address) -> OSError:
    # fsspec reports every failure of a web server as a missing file.
    if isinstance(error, FileNotFoundError) and type(error.__cause__).__module__.startswith("aiohttp"):
        error = error.__cause__ or error
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return FileNotFoundError(
            errno.ENOENT, f"no such {'bucket' if 'bucket does not' in str(error) else 'file or folder'}"
        )
    text = str(getattr(error, "strerror", None) or error) or type(error).__name__
    text = f"the server answers {status} {getattr(error, 'message', '')}" if status else text
    code = errno.EACCES if isinstance(error, PermissionError) or status in (401, 403) else errno.EIO
    if status in _REFUSED_NAME:
        code = errno.EINVAL
    return OSError(code, " ".join(without_keys(text, address).split())[:300])


def open_store(address: Address) -> "Store":
    if address.scheme in ("s3://", "s3a://"):
        from .s3 import S3Store

        return S3Store(address)
    return WebStore(address) if address.scheme in ("http://", "https://") else Store(address)


class Store:
    """Any of fsspec's file systems."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._connect()

    @request
    def _connect(self) -> None:
        scheme = self.address.scheme
        if "::" in self.address.shown:
            raise OSError("a chain of addresses is not read; give the address of the files themselves")
        try:
            self.fs = self._file_system()
        except ImportError as error:
            if scheme.startswith("s3"):
                raise OSError("S3 needs s3fs: pip install 'gpuseg[s3]'") from None
            if scheme.startswith("http") or error.name == "fsspec":
                raise OSError("addresses need fsspec and aiohttp: pip install 'gpuseg[remote]'") from None
            raise

    def _file_system(self) -> Any:
        import fsspec

        return fsspec.core.url_to_fs(self._url(self.address.place), use_listings_cache=False)[0]

    def _url(self, name: str) -> str:
        return self.address.scheme + self.address.login + name + self.address.query

    @request
    def find(self, name: str) -> StoredObject | None:
        """The object of this name, or None if that is a folder or nothing."""
        try:
            info = self.fs.info(self._url(name))
        except FileNotFoundError:
            return None
        return None if info["type"] == "directory" else _described(name, info)

    def finder_beside(self, name: str) -> Finder:
        """For the sidecars of this object. Their names have its stem, and most of them do not exist."""
        return self._find_sidecar

    def _find_sidecar(self, name: str) -> StoredObject | None:
        try:
            return self.find(name)
        except OSError as error:
            # Those who may not list are denied a missing object. Any other failure may hide a sidecar.
            if error.errno not in (errno.ENOENT, errno.EACCES, errno.EINVAL):
                raise
            return None

    @request
    def below(self, folder: str) -> list[StoredObject]:
        """Every object below a folder, at any depth."""
        return list(self._walk(folder))

    def _walk(self, folder: str) -> Iterator[StoredObject]:
        # fsspec's own `find` passes over a folder that cannot be listed, whose files would seem to be gone.
        start = self.fs._strip_protocol(self._url(folder)).rstrip("/")
        for info in self.fs.ls(self._url(folder), detail=True):
            if leaf := info["name"].removeprefix(start).strip("/"):
                name = f"{folder}/{leaf}"
                yield from self._walk(name) if info["type"] == "directory" else [_described(name, info)]

    @request
    def start_of(self, name: str, n_bytes: int) -> bytes:
        return self.fs.cat_file(self._url(name), start=0, end=n_bytes)

    @request
    def fetch(self, name: str, path: str) -> None:
        self.fs.get_file(self._url(name), path)


class WebStore(Store):
    """A web server. Its folders are pages of links, which tell neither sizes nor versions."""

    def _url(self, name: str) -> str:
        return super()._url(quote(name, safe="/%:@!$&'()*+,;=~[]"))

    def _file_system(self) -> Any:
        import fsspec

        # A signed query is valid only as it was encoded.
        return fsspec.filesystem("http", encoded=True, use_listings_cache=False)

    @request
    def find(self, name: str) -> StoredObject | None:
        from ..names import has_image_suffix, is_sidecar

        info = self.fs.info(self._url(name))
        kind = info.get("mimetype", "")
        is_folder = kind == "text/html" and not has_image_suffix(name)
        # Some hosts of pictures send the picture whatever the suffix. Of sidecars, only TIFFs are pictures.
        is_stand_in = is_sidecar(name) and kind.startswith("image/") and kind != "image/tiff"
        return None if is_folder or is_stand_in else _described(name, info)

    def _walk(self, folder: str) -> Iterator[StoredObject]:
        from concurrent.futures import ThreadPoolExecutor

        start = self._url(f"{folder}/").partition("?")[0]
        links = {link.removeprefix(start) for link in self.fs.ls(self._url(f"{folder}/"), detail=False)}
        # A page also links to its parent, and to itself in other orders.
        leaves = [link for link in links if link and "?" not in link and "#" not in link]
        leaves = [link for link in leaves if "/" not in link[:-1] and unquote(link).strip("./")]
        with ThreadPoolExecutor(N_REQUESTS) as pool:
            names = [f"{folder}/{leaf}" for leaf in leaves if not leaf.endswith("/")]
            yield from filter(None, pool.map(self.find, names))
        for leaf in leaves:
            if leaf.endswith("/"):
                yield from self._walk(f"{folder}/{leaf[:-1]}")


def _described(name: str, info: dict[str, Any]) -> StoredObject:
    version = " ".join(str(info[field]) for field in (*_VERSION_FIELDS, "created") if info.get(field))
    # An object of unknown version seems new each time, so that its content is compared.
    return StoredObject(name, int(info.get("size") or 0), version or os.urandom(8).hex())
