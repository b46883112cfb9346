"""Encode pictures for reports and for the portal."""

from io import BytesIO

from PIL import Image

from workers.core.types import Array


def as_jpeg(image: Array) -> bytes:
    data = BytesIO()
    Image.fromarray(image).save(data, "JPEG", quality=88)
    return data.getvalue()
