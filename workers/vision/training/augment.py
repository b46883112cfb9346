"""Data augmentation: random changes of stain, focus and camera."""

import cv2
import numpy as np
from numpy.random import Generator

from workers.core.types import Array

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def restain(image: Array, rng: Generator, strength: float = 1.0) -> Array:
    """Mix the optical densities of an RGB image, as another stain, lamp or grey camera would."""
    mix = np.eye(3) * rng.uniform(0.8, 1.2, 3) + rng.normal(0, 0.1 * strength, (3, 3))
    if rng.random() < 0.2 * strength:
        mix = np.tile(rng.dirichlet((3, 6, 2)), (3, 1))
    elif rng.random() < 0.1 * strength:
        mix = mix[rng.permutation(3)]
    mix *= np.exp(rng.normal(0, 0.3 * strength))
    tint = rng.normal(0, 0.08 * strength) + rng.normal(0, 0.03 * strength, 3)
    matrix = np.column_stack([-mix, np.log(255) - tint])
    return cv2.convertScaleAbs(cv2.exp(cv2.transform(cv2.LUT(image, _DENSITY), matrix)))


def degrade(image: Array, rng: Generator) -> Array:
    """Blur or sharpen, add noise and compress, each only some of the time."""
    if rng.random() < 0.5:
        blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.1))
        amount = -1 if rng.random() < 0.5 else rng.uniform(0.3, 1.5)
        image = cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)
    if rng.random() < 0.4:
        noise = rng.standard_normal(image.shape[:2], np.float32) * rng.uniform(1, 6)
        noisy = np.atleast_3d(image) + noise[..., None]
        image = noisy.clip(0, 255).astype(np.uint8).reshape(image.shape)
    if rng.random() < 0.3:
        _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))])
        image = np.asarray(cv2.imdecode(data, cv2.IMREAD_UNCHANGED))
    return image


def restain_and_degrade(image: Array, rng: Generator) -> Array:
    return degrade(restain(image, rng), rng)
