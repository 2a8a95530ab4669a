"""A GRU over packed sequences that gives what `torch.nn.GRU` gives, faster on a CPU.

There, autograd records a dozen operations for each step of each layer, and adds to the weights' gradient at every one.
Here a step costs one matrix product each way, and the rest is done once for all steps.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


def run_gru(gru: nn.GRU, steps: Tensor, sizes: list[int]) -> Tensor:
    """The last layer's states. `steps` holds every sequence's first step, then the second of those with one, ..."""
    if steps.is_cuda:
        return gru(PackedSequence(steps, torch.tensor(sizes)))[0].data
    layers: Any = gru.all_weights
    for depth, (input_weight, weight, input_bias, bias) in enumerate(layers):
        steps = nn.functional.dropout(steps, gru.dropout, gru.training and depth > 0)
        driven = nn.functional.linear(steps, input_weight, input_bias)
        # The layer keeps to the precision that autocast chose for `driven`, without its cost at every step.
        with torch.autocast("cpu", enabled=False):
            states: Any = _Layer.apply(driven, weight.to(driven.dtype), bias.to(driven.dtype), sizes)
        steps = states
    return steps


class _Layer(torch.autograd.Function):
    """Columns come in three blocks, as in torch: the reset gate, the update gate and the candidate state."""

    @staticmethod
    def forward(ctx: Any, driven: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        units = weight.shape[1]
        before, states = driven.new_zeros(len(driven), units), driven.new_empty(len(driven), units)
        recurrent = torch.empty_like(driven)
        gates, candidates = (part.clone() for part in driven.split(2 * units, dim=1))
        arrays = (before, states, recurrent, *recurrent.split(2 * units, 1), gates, *gates.split(units, 1), candidates)
        transposed, last = weight.t().contiguous(), before
        for old, new, both, to_gates, to_candidate, gate, reset, update, candidate in _by_step(arrays, sizes):
            old.copy_(last[: len(old)])
            torch.addmm(bias, old, transposed, out=both)
            gate.add_(to_gates).sigmoid_()
            candidate.addcmul_(reset, to_candidate).tanh_()
            last = torch.lerp(candidate, old, update, out=new)
        ctx.save_for_backward(weight, before, recurrent, gates, candidates)
        ctx.sizes = sizes
        return states

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, before, recurrent, gates, candidates = ctx.saved_tensors
        units = weight.shape[1]
        reset, update = gates.split(units, dim=1)
        # How a state moves with each block of the recurrent product. The loop scales these into gradients.
        candidate_slope = (1 - update) * (1 - candidates * candidates)
        reset_slope = candidate_slope * recurrent[:, 2 * units :] * reset * (1 - reset)
        slopes = torch.stack([reset_slope, (before - candidates) * update * (1 - update), candidate_slope * reset], 1)
        of_states = gradients[0].clone()
        carried = of_states[:0]
        for of_state, slope, kept in reversed(_by_step((of_states, slopes, update), ctx.sizes)):
            of_state[: len(carried)].add_(carried)
            carried = (of_state * kept).addmm_(slope.mul_(of_state[:, None]).flatten(1), weight)
        of_recurrent = slopes.flatten(1)
        of_driven = torch.cat([of_recurrent[:, : 2 * units], candidate_slope * of_states], 1)
        return of_driven, of_recurrent.t() @ before, of_recurrent.sum(0), None


def _by_step(arrays: tuple[Tensor, ...], sizes: list[int]) -> list[tuple[Tensor, ...]]:
    return list(zip(*(array.split(sizes) for array in arrays), strict=True))
