"""Save figures and animations. Each file embeds a signature: a hash of its own content.

qmaze overwrites a file only if its signature is valid, so an edited image is never replaced.
"""

import hashlib
import io
import re
import zlib
from pathlib import Path

from matplotlib.figure import Figure
from PIL.Image import Image

from qmaze.utils.atomic import write_atomically

SIGNATURE_PLACEHOLDER = "qmaze 0000000000000000"
SIGNATURE_PATTERN = re.compile(rb"qmaze [0-9a-f]{16}")
METADATA = {
    "png": {"Software": SIGNATURE_PLACEHOLDER},
    "svg": {"Creator": SIGNATURE_PLACEHOLDER, "Date": None},
    "pdf": {"Creator": SIGNATURE_PLACEHOLDER, "CreationDate": None},
}
MAX_IMAGE_BYTES = 2**27


def save_figure(figure: Figure, path: Path) -> Path:
    """Save `figure` in the format that the extension of `path` names. Return the path written."""
    stream, file_format = io.BytesIO(), path.suffix[1:].lower()
    figure.savefig(stream, format=file_format, metadata=METADATA[file_format])
    return save_signed_image(stream.getvalue(), path)


def save_animation(frames: list[Image], durations: list[int], path: Path) -> Path:
    """Save `frames` as a looping GIF, with `durations` in milliseconds. Return the path written."""
    stream, (first, *other_frames) = io.BytesIO(), frames
    first.save(
        stream,
        "GIF",
        save_all=True,
        append_images=other_frames,
        duration=durations,
        loop=0,
        comment=SIGNATURE_PLACEHOLDER,
    )
    return save_signed_image(stream.getvalue(), path)


def save_signed_image(content: bytes, path: Path) -> Path:
    """Write `content` atomically, with its signature in place of the placeholder."""
    return write_atomically(path, lambda stream: stream.write(add_signature(content)))


def has_valid_signature(path: Path) -> bool:
    """Return whether the file at `path` is an image that qmaze wrote, and is unmodified."""
    with path.open("rb") as stream:
        content = stream.read(MAX_IMAGE_BYTES)
    signature = SIGNATURE_PATTERN.search(content)
    return (
        signature is not None
        and add_signature(replace_signature(content, signature[0], SIGNATURE_PLACEHOLDER.encode()))
        == content
    )


def add_signature(content: bytes) -> bytes:
    """Replace the placeholder in `content` with the hash of `content`."""
    digest = hashlib.sha256(content).hexdigest()[:16]
    return replace_signature(content, SIGNATURE_PLACEHOLDER.encode(), f"qmaze {digest}".encode())


def replace_signature(content: bytes, old: bytes, new: bytes) -> bytes:
    """Replace the first occurrence of the signature `old` in `content` with `new`."""
    if content.startswith(b"\x89PNG"):
        # A PNG text chunk is followed by its CRC-32.
        old, new = (
            signature + zlib.crc32(b"tEXtSoftware\0" + signature).to_bytes(4)
            for signature in (old, new)
        )
    return content.replace(old, new, 1)
