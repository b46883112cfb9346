"""The one training loop."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

from workers.vision.model_files import Manifest, Model, place

log = logging.getLogger(__name__)


def untrained(manifest: Manifest, seed: int) -> Model:
    torch.manual_seed(seed)
    return Model(manifest, place(manifest.build()))


def fit(model: Model, next_loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Minimise `next_loss`, which draws a fresh batch each time, with AdamW on one cycle."""
    network = model.network.train()
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    recent = 0.0
    for step in range(1, steps + 1):
        with torch.autocast(model.device.type, torch.bfloat16, _has_bfloat16(model.device)):
            loss = next_loss()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step()
        schedule.step()
        recent += loss.item()
        if step % 250 == 0:
            log.info("%s: step %d of %d, loss %.3f", model.manifest.name, step, steps, recent / 250)
            recent = 0.0
    network.eval()


def _has_bfloat16(device: torch.device) -> bool:
    """Hardware bfloat16 nearly doubles the speed of training; emulated, it is far slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
