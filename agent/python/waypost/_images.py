"""Converts pictures of every kind to the bytes of an image file, for `log_image`.

Arrays are encoded as PNG here, so that logging one needs NumPy but no imaging library."""

from __future__ import annotations

import io
import os
import stat
import struct
import zlib
from typing import Any

from waypost._numbers import is_masked

# By the number of channels: grey, grey with alpha, RGB, RGBA.
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8": "jpg", b"GIF8": "gif", b"RIFF": "webp", b"BM": "bmp"}


def array_of(values: Any) -> Any:
    """Returns a NumPy array, even for a tensor that is on a GPU, needs gradients or is bfloat16.

    Masked elements become NaN."""
    import numpy as np

    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return values.astype(float).filled(np.nan) if is_masked(values) else np.asarray(values)


def range_of(finite: Any) -> tuple[float, float]:
    """Guesses the values of black and white, allowing for a little overshoot, as after resizing."""
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if low >= -0.2 and high <= 1.5:
        return 0, 1
    if low >= -0.1 * high and high <= 280:
        return 0, 255
    return (low, high) if low < high else (0, abs(high))


def _png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(image: Any, value_range: tuple[float, float] | None = None) -> bytes:
    """Encodes an array of height x width, with 1 to 4 channels last or first.

    `value_range` gives the values of black and white. Without it, fractions from about 0 to 1 are
    scaled up, numbers from about 0 to 255 are taken as they are, and any others are stretched from
    their least to their greatest. NaN is black. Raises ValueError for another shape."""
    import numpy as np

    pixels = array_of(image)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim == 3 and pixels.shape[2] not in _PNG_COLOUR_TYPES:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim != 3 or pixels.shape[2] not in _PNG_COLOUR_TYPES or pixels.size == 0:
        shape = array_of(image).shape
        raise ValueError(f"an image is height x width, with 1 to 4 channels, and not {shape}")
    if pixels.dtype.kind == "c":
        raise ValueError("an image cannot have complex values; log their abs() or angle()")
    if pixels.dtype != np.uint8 or value_range:
        pixels = pixels.astype(float)
        low, high = value_range or range_of(pixels[np.isfinite(pixels)])
        fractions = np.nan_to_num(np.clip((pixels - low) / ((high - low) or 1), 0, 1))
        pixels = np.rint(255 * fractions).astype(np.uint8)
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    chunks = [_png_chunk(b"IHDR", header), _png_chunk(b"IDAT", rows), _png_chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def content_of(file: Any) -> Any:
    """Reads an open file to its end. Raises ValueError for a device, which may have none."""
    # Asking another kind of object for its descriptor may have effects, such as writing it to disk.
    raw = getattr(file, "buffer", file)
    raw = getattr(raw, "raw", raw)
    mode = os.fstat(raw.fileno()).st_mode if isinstance(raw, io.FileIO) else 0
    if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
        raise ValueError(f"{raw.name} is a device, which may have no end; log a plain file")
    return file.read()


def image_file_of(image: Any, kind: str = "png") -> tuple[bytes, str]:
    """Returns a file's bytes and extension. A PIL image or Matplotlib figure is saved as `kind`."""
    if isinstance(image, str | os.PathLike):
        path = os.path.expanduser(image)
        if stat.S_ISFIFO(os.stat(path).st_mode):
            raise ValueError(f"{path} is a pipe, which may have no end; log a plain file")
        with open(path, "rb") as file:
            return content_of(file), os.path.splitext(image)[1][1:] or kind
    if hasattr(image, "read"):
        image = content_of(image)
    if isinstance(image, bytes | bytearray):
        known = [name for start, name in _SIGNATURES.items() if image.startswith(start)]
        return bytes(image), known[0] if known else kind
    save = getattr(image, "savefig", None) or getattr(image, "save", None)
    if save is None:
        return png_of(image), "png"
    saved = io.BytesIO()
    save(saved, format="jpeg" if kind == "jpg" else kind)
    return saved.getvalue(), kind
