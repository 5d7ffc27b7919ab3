"""Fetch a file into the cache: with a progress bar, checked, and whole or not at all."""

import http.client
import io
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path

from xilkit._util.files import replacing

FAILURES = (OSError, ValueError, http.client.HTTPException)
PAUSES = (1, 2, 4, 8, 16)  # seconds before each further try
LONGEST_PAUSE = 60


def download(urls: Sequence[str], target: Path, check: Callable[[bytes], object], limit: int) -> None:
    """Try each mirror in turn. `check` raises ValueError for wrong contents; `limit` is in bytes."""
    try:
        # Opened first, so that a folder that cannot be written is reported before the wait.
        with replacing(target) as file:
            file.write(_first_that_works(urls, target, check, limit))
    except ConnectionError:
        raise
    except OSError as error:
        raise OSError(
            f"Cannot write {target} ({error.strerror}). Set XILKIT_CACHE to a folder that you can write to."
        ) from error


def _first_that_works(urls: Sequence[str], target: Path, check: Callable[[bytes], object], limit: int) -> bytes:
    failures = []
    for url in urls:
        try:
            content = fetch(url, limit, target.name)
            check(content)
            return content
        except FAILURES as error:
            failures.append(f"  {url}: {error}")
    raise ConnectionError(
        f"Could not download {target.name}:\n" + "\n".join(failures) + "\n"
        "Check the network and try again, or put the file in a folder and set XILKIT_DATA to that folder."
    )


def fetch_patiently(url: str, limit: int) -> bytes:
    """Like `fetch`, but try again while the server is busy or the connection breaks off."""
    for pause in PAUSES:
        try:
            return fetch(url, limit)
        except urllib.error.HTTPError as error:
            if error.code != 429 and error.code < 500:
                raise
            asked = error.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
        except (ConnectionError, TimeoutError, http.client.IncompleteRead):  # no network at all is a URLError
            time.sleep(pause)
    return fetch(url, limit)


def fetch(url: str, limit: int, title: str | None = None) -> bytes:
    """At most `limit` bytes, with a progress bar if it has a title. Raises one of FAILURES."""
    from tqdm import tqdm

    content = io.BytesIO()
    with urllib.request.build_opener(_WebOnly).open(url, timeout=30) as response:
        total = int(response.headers.get("Content-Length", 0)) or None
        with tqdm(desc=title, total=total, unit="B", unit_scale=True, disable=title is None) as bar:
            while chunk := response.read(1 << 16):
                bar.update(content.write(chunk))
                if content.tell() > limit:
                    raise ValueError(f"it is larger than the limit of {limit / 1e6:.0f} MB")
    if total and content.tell() < total:
        raise ConnectionError(f"it was cut short after {content.tell():,} of {total:,} bytes")
    return content.getvalue()


class _WebOnly(urllib.request.BaseHandler):
    """urllib would also open file: and ftp: addresses, and follow a redirect to the latter."""

    def default_open(self, request: urllib.request.Request) -> None:
        if request.type not in ("http", "https"):
            raise ValueError("only http and https addresses are allowed")
