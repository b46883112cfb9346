"""Choose the device that networks run on, and the arithmetic that it supports."""

import torch


def best_device() -> torch.device:
    """CUDA when there is a GPU, else the CPU. `CUDA_VISIBLE_DEVICES=` hides the GPU.

    Never call this in a process that will fork: CUDA does not survive it.
    """
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Hardware bfloat16 doubles the speed; emulated, it is far slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_integer_products(device: torch.device) -> bool:
    """Without VNNI, a CPU sums products of bytes in 16 bits, which overflow."""
    cpu = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(cpu.get("avx512_vnni") or cpu.get("avx_vnni"))


def half_precision(device: torch.device, wanted: bool) -> torch.autocast:
    if device.type == "cuda":
        return torch.autocast("cuda", torch.float16, wanted)
    return torch.autocast("cpu", torch.bfloat16, wanted and has_bfloat16(device))


def reduced_precision() -> str:
    """The arithmetic of a detector's first pass on this machine."""
    if (device := best_device()).type == "cuda":
        return "float16"
    return (
        "int8"
        if has_integer_products(device)
        else "bfloat16"
        if has_bfloat16(device)
        else "float32"
    )
