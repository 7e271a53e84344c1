"""S3, whose listing is flat, and whose writes can be made conditional on what an object holds."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from ..names import has_image_suffix
from .stores import N_REQUESTS, Finder, Store, StoredObject, request

_PART_BYTES = 1 << 24  # A larger file is sent in parts, so that memory stays flat.
_MAX_PARTS = 10_000
_FAILED_CONDITIONS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Store(Store):
    """An object's version is its ETag and then its time. Conditions take the ETag alone."""

    def _file_system(self) -> Any:
        import fsspec.config
        import s3fs

        if self.address.query:
            raise OSError("an s3:// address takes no query; give a presigned address as https://")
        given = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        login = dict(
            zip(("key", "secret"), map(unquote, self.address.login[:-1].split(":", 1)), strict=False)
        )
        return s3fs.S3FileSystem(
            config_kwargs={"max_pool_connections": 2 * N_REQUESTS} | given,
            use_listings_cache=False,
            **(login if self.address.login else {}),
        )

    def _url(self, name: str) -> str:
        return name

    def _call(self, method: str, name: str, **keywords: Any) -> Any:
        bucket, _, key = name.partition("/")
        return self.fs.call_s3(method, Bucket=bucket, Key=key, **keywords)

    @request
    def find(self, name: str) -> StoredObject | None:
        if not name.partition("/")[2]:
            return None
        try:
            head = self._call("head_object", name, **self.fs.req_kw)
        except FileNotFoundError:
            return None
        return StoredObject(name, head["ContentLength"], _version(head))

    def finder_beside(self, name: str) -> Finder:
        """One listing finds all the sidecars, where a look at each possible name would take six requests."""
        # Thousands of DICOM files may differ only after their last dot, which then starts no suffix.
        stem = os.path.splitext(name)[0] if has_image_suffix(name) else name
        try:
            return {each.name: each for each in self._listed(f"{stem}.", "/")}.get
        except PermissionError:
            return super().finder_beside(name)

    def below(self, folder: str) -> list[StoredObject]:
        return self._listed(f"{folder}/")

    @request
    def _listed(self, start: str, delimiter: str = "") -> list[StoredObject]:
        """The objects whose names have this start, and after it no `delimiter`."""
        # fsspec's `find` would hold several times the memory, and alter names with empty parts.
        bucket, _, prefix = start.partition("/")
        found, more = [], dict(self.fs.req_kw) | ({"Delimiter": delimiter} if delimiter else {})
        while True:
            page = self.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **more)
            for each in page.get("Contents", ()):
                if not each["Key"].endswith("/"):  # That marks a folder.
                    found.append(StoredObject(f"{bucket}/{each['Key']}", each["Size"], _version(each)))
            if not page.get("IsTruncated"):
                return found
            more["ContinuationToken"] = page["NextContinuationToken"]

    @request
    def put(self, name: str, content: bytes | str, *, replacing: str | None) -> str | None:
        """Write bytes, or the file at a path, and return the new ETag.

        If `replacing` is not the object's ETag, or is None and the object exists, nothing is written and
        None is returned.
        """
        condition = {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}
        if isinstance(content, str):
            if os.path.getsize(content) > _PART_BYTES:
                return _unless_changed(lambda: self._put_in_parts(name, content, condition))
            with open(content, "rb") as file:
                data = file.read()
        else:
            data = content
        kind = {"ContentType": "text/html"} if name.endswith(".html") else {}
        return _unless_changed(lambda: self._call("put_object", name, Body=data, **kind, **condition)["ETag"])

    def _put_in_parts(self, name: str, path: str, condition: dict[str, str]) -> str:
        size = max(_PART_BYTES, -(-os.path.getsize(path) // _MAX_PARTS))
        upload = {"UploadId": self._call("create_multipart_upload", name)["UploadId"]}
        parts: list[dict[str, Any]] = []
        try:
            with open(path, "rb") as file:
                while data := file.read(size):
                    part = {"PartNumber": len(parts) + 1}
                    answer = self._call("upload_part", name, Body=data, **part, **upload)
                    parts.append(part | {"ETag": answer["ETag"]})
            whole = {"MultipartUpload": {"Parts": parts}, **upload, **condition}
            return self._call("complete_multipart_upload", name, **whole)["ETag"]
        except Exception:
            with suppress(Exception):
                self._call("abort_multipart_upload", name, **upload)
            raise

    @request
    def delete(self, name: str, *, holding: str | None) -> bool:
        """Delete an object if `holding` is its ETag or None, and return whether that was so."""
        condition = {"IfMatch": holding} if holding else {}
        return _unless_changed(lambda: self._call("delete_object", name, **condition)) is not None


def etag_of(stored: StoredObject) -> str:
    return stored.version.partition(" ")[0]


def _version(fields: dict[str, Any]) -> str:
    # A listing may give fractions of a second, and a header does not.
    return f"{fields['ETag']} {int(fields['LastModified'].timestamp())}"


def _unless_changed(write: Callable[[], Any]) -> Any:
    """What `write` returns, or None if its condition does not hold."""
    try:
        return write()
    except OSError as error:
        code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
        if code in _FAILED_CONDITIONS:
            return None
        if code == "NotImplemented":
            raise OSError(errno.ENOSYS, "it has no conditional writes") from None
        raise
