"""An S3 server on loopback, for the benchmark and the tests of addresses."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

KEY, SECRET, TOKEN = "dummy-access-key", "dummy/secret+key", "dummy-session-token"


def environment(port: int) -> dict[str, str]:
    """With these settings, no client asks any other address, for an object or for keys."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": TOKEN,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def serving(before_request: Callable[[dict[str, Any]], str | None]) -> Iterator[int]:
    """Yield the port. `before_request` gets each WSGI environment, and may return a status to answer with."""
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    app = server._server.app

    def intercepted(request: dict[str, Any], respond: Any) -> Any:
        if status := before_request(request):
            respond(status, [("Content-Length", "0")])
            return []
        return app(request, respond)

    server._server.app = intercepted
    port = server.get_host_and_port()[1]
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_"))}
    # The endpoint in fsspec's own settings would overrule that of the environment.
    settings = {"s3": {"endpoint_url": f"http://127.0.0.1:{port}"}}
    try:
        with (
            mock.patch.dict(os.environ, kept | environment(port), clear=True),
            mock.patch.dict("fsspec.config.conf", settings),
        ):
            os.environ["FSSPEC_S3_ENDPOINT_URL"] = os.environ["AWS_ENDPOINT_URL"]
            yield port
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()
