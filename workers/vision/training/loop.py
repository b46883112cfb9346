"""The training loop that all networks share."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from workers.core.progress import Progress, unwatched
from workers.core.threads import cores
from workers.vision.device import has_bfloat16
from workers.vision.manifest import Manifest
from workers.vision.model_files import Model, build, place

MIN_STEPS = 20
_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, weight_decay=0.05, fused=True),
    "adamax": torch.optim.Adamax,
    "rmsprop": torch.optim.RMSprop,
    "sgd": partial(torch.optim.SGD, momentum=0.9, weight_decay=1e-4),
}


def untrained(manifest: Manifest, seed: int) -> Model:
    torch.manual_seed(seed)
    return Model(manifest, place(build(manifest)))


def fit(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    progress: Progress = unwatched,
    method: str = "adamw",
    keep_statistics: bool = False,
) -> None:
    """Minimise `next_loss`, which draws a fresh batch each time, on a one-cycle rate schedule.

    `keep_statistics` freezes batch normalisation, so that a few images cannot redefine it.
    """
    network.train(not keep_statistics)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    device, steps = weights[0].device, max(steps, MIN_STEPS)
    optimiser = _OPTIMISERS[method](weights, rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.1, cycle_momentum=method != "rmsprop"
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(cores())
    try:
        for step in range(steps):
            progress(step / steps)
            with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
                loss = next_loss()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(weights, 5)
            optimiser.step()
            schedule.step()
    finally:
        torch.set_num_threads(threads)
    network.eval()
