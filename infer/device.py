"""Set this process up as a plan says."""

import torch

from hardware import probe
from hardware.limits import usable_cores
from hardware.plan import CUDNN, Plan


def activate(plan: Plan, card: int = 0) -> torch.device:
    """`card` counts within the plan's own cards."""
    if plan.device == "cuda":
        torch.backends.cudnn.enabled = plan.backend == CUDNN
    # In a container, torch starts a thread for each of the host's cores.
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    return probe.torch_device(plan.device, plan.indices[card])


def analysis_device(plan: Plan) -> torch.device:
    return activate(Plan() if plan.analyse_on_cpu else plan)
