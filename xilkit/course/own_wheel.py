"""Pack the xilkit that is running into a wheel, so that an exported course can install it with nothing else at hand."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

from xilkit._util.files import bundled
from xilkit.course import material

CODE = (".py", ".pyi", ".typed", ".js", ".css")


def own_wheel() -> dict[str, bytes]:
    """Its content, by its file's name."""
    package, installed = Path(__file__).parents[1], metadata.distribution("xilkit")
    code = (path for path in package.rglob("*") if path.suffix in CODE)
    files = {f"xilkit/{path.relative_to(package).as_posix()}": path.read_bytes() for path in code}
    files |= {f"xilkit/_data/{path.name}": path.read_bytes() for path in bundled("data").glob("*.*")}
    files |= {f"xilkit/_notebooks/{path.name}": path.read_bytes() for path in material.lessons()}
    files |= {f"xilkit/_lessons/{path.name}": path.read_bytes() for path in material.scripts()}
    files |= {f"xilkit/_{name}": content for name, content in material.pages().items()}

    info = f"xilkit-{installed.version}.dist-info"
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in sorted(files.items())]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,"]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(files.items()):  # with no date, so that a second export is the same
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return {f"xilkit-{installed.version}-py3-none-any.whl": packed.getvalue()}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
