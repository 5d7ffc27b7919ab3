"""Fetch a file into the cache: with a progress bar, checked, and whole or not at all."""

import http.client
import io
import urllib.request
from collections.abc import Callable, Sequence
from pathlib import Path

from xilkit.files import replacing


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
            content = _fetch(url, target.name, limit)
            check(content)
            return content
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"  {url}: {error}")
    raise ConnectionError(
        f"Could not download {target.name}:\n" + "\n".join(failures) + "\n"
        "Check the network and try again, or put the file in a folder and set XILKIT_DATA to that folder."
    )


def _fetch(url: str, name: str, limit: int) -> bytes:
    from tqdm import tqdm

    content = io.BytesIO()
    with urllib.request.urlopen(url, timeout=30) as response:
        total = int(response.headers.get("Content-Length", 0)) or None
        with tqdm(desc=name, total=total, unit="B", unit_scale=True) as bar:
            while chunk := response.read(1 << 16):
                bar.update(content.write(chunk))
                if content.tell() > limit:
                    raise ValueError(f"it is larger than the limit of {limit / 1e6:.0f} MB")
    return content.getvalue()
