"""Where networks run."""

import torch


def best_device() -> torch.device:
    """CUDA when there is a GPU, else the CPU. `CUDA_VISIBLE_DEVICES=` hides the GPU.

    Never call this in a process that will fork: CUDA does not survive it.
    """
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
