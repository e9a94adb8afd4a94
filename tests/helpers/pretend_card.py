"""Real numbers, in tensors that obey a graphics card's rules.

The rules: no mixing with the processor, no `.numpy()`, no oneDNN and no float64. It proves nothing
about real kernels, cuDNN, NCCL or memory. Importing this changes torch for the whole process.
"""

import torch
import torch._dynamo  # Before the patch below, which its import would object to.
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
torch.utils.backend_registration._setup_privateuseone_for_python_backend("pretend")
torch.pretend.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
torch._C._set_only_lift_cpu_tensors(True)
torch._has_compatible_shallow_copy_type = lambda a, b: a.device == b.device
torch.autograd.set_multithreading_enabled(False)
CARD = torch.device("pretend", 0)


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        made = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=CARD
        )
        made.held = held
        return made

    def tolist(self):
        return self.held.tolist()

    def numpy(self):
        raise TypeError("numpy() on a card")

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


def gru_cell(input_gates, hidden_gates, hidden, input_bias=0, hidden_bias=0):
    given, kept = (input_gates + input_bias).chunk(3, 1), (hidden_gates + hidden_bias).chunk(3, 1)
    reset, update = ((given[n] + kept[n]).sigmoid() for n in (0, 1))
    new = (given[2] + reset * kept[2]).tanh()
    return new + update * (hidden - new), torch.empty(0)


# torch picks these for any card, and has no kernel of them for the processor.
CARD_ONLY = {aten._thnn_fused_gru_cell.default: gru_cell}
# A lazy conjugate is a flag on a tensor, which the wrapper would lose.
CARD_ONLY[aten._conj.default] = aten.conj_physical.default


def run(op, args, kwargs):
    given, asked = tree_leaves((args, kwargs)), kwargs.get("device")
    cards = [t for t in given if isinstance(t, OnCard)]
    if not cards and (asked is None or asked.type != "pretend"):
        return op(*args, **kwargs)
    strays = [t for t in given if type(t) in (torch.Tensor, torch.nn.Parameter) and t.dim()]
    may_mix = op is aten.copy_.default or ("index" in op.__name__ and isinstance(args[0], OnCard))
    if op.namespace == "mkldnn" or (cards and strays and not may_mix):
        raise RuntimeError(f"{op} mixes the card and the processor")
    if any(isinstance(g, torch.Generator) for g in given):
        raise RuntimeError(f"{op} has the processor's generator")
    held, options = tree_map_only(OnCard, lambda t: t.held, (args, kwargs))
    out = CARD_ONLY.get(op, op)(
        *held, **options | ({"device": torch.device("cpu")} if asked else {})
    )
    if (asked and asked.type == "cpu") or (
        op is aten.copy_.default and not isinstance(args[0], OnCard)
    ):
        return out
    if any(getattr(t, "dtype", None) == torch.float64 for t in tree_leaves(out)):
        raise TypeError(f"{op} gives float64, which MPS lacks")
    if torch.Tag.inplace_view in op.tags:
        return return_and_correct_aliasing(op, args, kwargs, OnCard(out))
    own = {id(t.held): t for t in cards} if op._schema.is_mutable else {}
    return tree_map_only(torch.Tensor, lambda t: own[id(t)] if id(t) in own else OnCard(t), out)


class Pretending(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})
