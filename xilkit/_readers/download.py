"""Fetch a file into the cache: with a progress bar, checked, and whole or not at all."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from xilkit._util.files import cache_folder, replacing

RETRIES = 5
LONGEST_PAUSE = 60  # seconds


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """A busy server may ask for a pause of hours."""
        return min(int(retry_after), LONGEST_PAUSE) if retry_after.isdecimal() else 0


def data_folders() -> list[Path]:
    """Where a file that was fetched earlier, or by hand, may lie: XILKIT_DATA, and then the cache."""
    return [Path(folder).expanduser() for folder in (os.environ.get("XILKIT_DATA"), cache_folder()) if folder]


def by_hand(urls: Sequence[str], folder: Path) -> str:
    """The end of a message about a download that failed."""
    listed = "".join(f"  {url}\n" for url in urls)
    return f"To do it by hand, download\n{listed}into the folder {folder}"


def download(
    urls: Sequence[str], target: Path, check: Callable[[bytes], object], limit: int, whole_set: Sequence[str] = ()
) -> None:
    """Try each mirror in turn. `check` raises ValueError for wrong contents; `limit` is in bytes.

    whole_set: if the file is one of several, the addresses of all, so that one message names them
    """
    try:
        # Opened first, so that a folder that cannot be written is reported before the wait.
        with replacing(target) as file:
            file.write(_first_that_works(urls, target.name, check, limit))
    except ConnectionError as error:
        raise ConnectionError(
            f"{error}Check the network and try again. {by_hand(whole_set or urls[:1], target.parent)}\n"
            "A folder of your own will do too, if XILKIT_DATA names it."
        ) from None
    except OSError as error:
        raise OSError(
            f"Cannot write {target} ({error.strerror}). Set XILKIT_CACHE to a folder that you can write to."
        ) from error


def _first_that_works(urls: Sequence[str], name: str, check: Callable[[bytes], object], limit: int) -> bytes:
    failures = ""
    for url in urls:
        try:
            content = fetch(url, limit, name)
            check(content)
            return content
        except (OSError, ValueError) as error:
            failures += f"  {url}: {error}\n"
    raise ConnectionError(f"Could not download {name}:\n{failures}")


def fetch(url: str, limit: int, title: str | None = None) -> bytes:
    """At most `limit` bytes, with a progress bar if it has a title. Raises OSError or ValueError."""
    # The pauses are 0, 2, 4, 8 and 16 seconds. With no network at all, it gives up after the second.
    retry = _Retry(RETRIES, connect=2, other=0, backoff_factor=1, status_forcelist=[429, *range(500, 600)])
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        for _ in range(1 + RETRIES):  # `retry` does not cover an answer that breaks off after it has begun
            with session.get(url, stream=True, timeout=30) as response:
                response.raise_for_status()
                with suppress(requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                    return _content(response, limit, title)
    raise ConnectionError("it was cut short")


def _content(response: requests.Response, limit: int, title: str | None) -> bytes:
    content = io.BytesIO()
    total = int(response.headers.get("Content-Length", 0))
    with tqdm(desc=title, total=total, unit="B", unit_scale=True, disable=title is None) as bar:
        for chunk in response.iter_content(65_536):
            bar.update(content.write(chunk))
            if content.tell() > limit:
                raise ValueError(f"it is larger than the limit of {limit / 1e6:.0f} MB")
    return content.getvalue()
