"""Run a network on a batch of images."""

import numpy as np
import torch

from workers.core.errors import InputError
from workers.core.types import Array
from workers.vision.device import half_precision
from workers.vision.model_files import Model
from workers.vision.networks import as_batch


def infer(model: Model, images: Array, reduced_precision: bool = False) -> Array:
    """Run the network. `reduced_precision` uses 8 or 16 bits on hardware where that is faster.

    A batch that does not fit the GPU is halved.
    """
    if reduced_precision and model.quantised:
        return model.quantised(images)
    try:
        with torch.inference_mode(), half_precision(model.device, reduced_precision):
            return np.asarray(model.network(as_batch(images, model.device)).float().cpu())
    except torch.OutOfMemoryError as error:
        if len(images) == 1:
            raise InputError(
                "The GPU is out of memory. Stop other programs that use it, or hide it by setting "
                "CUDA_VISIBLE_DEVICES to nothing."
            ) from error
    # Retry outside the handler, because its traceback keeps the GPU memory in use.
    torch.cuda.empty_cache()
    return np.vstack([infer(model, half, reduced_precision) for half in np.array_split(images, 2)])
