"""Files in the layout of the GLoCE authors' code."""

import torch

from .erasers import orthonormal

PREFIX = "lora_gloce_{}_transformer_blocks_0_attn2_to_out_0"
DEMO_BLOCKS = {
    "down_blocks_1_attentions_0": ("input_blocks.3.1", 64),
    "down_blocks_2_attentions_0": ("input_blocks.5.1", 96),
    "mid_block_attentions_0": ("middle_block.1", 96),
    "up_blocks_0_attentions_0": ("output_blocks.0.1", 96),
    "up_blocks_0_attentions_1": ("output_blocks.1.1", 96),
    "up_blocks_1_attentions_0": ("output_blocks.2.1", 64),
    "up_blocks_1_attentions_1": ("output_blocks.3.1", 64),
}


def authors_layer(width, leading=()):
    """Its gate is open on about half of all random tokens."""
    return {
        "lora_update.weight": torch.randn(*leading, width, 2) / width**0.5,
        "lora_degen.weight": orthonormal(2, width).T.reshape(*leading, width, 2).contiguous(),
        "bias.weight": torch.randn(1, 1, width),
        "debias.weight": torch.randn(1, 1, width),
        "selector.select_weight.weight": orthonormal(3, width).T[None].contiguous(),
        "selector.select_mean_diff.weight": torch.randn(1, width),
        "selector.imp_center": torch.full(leading, 2.4 / width),
        "selector.imp_slope": torch.full(leading, 400.0),
        "alpha": torch.tensor(1.0),
    }


def authors_tensors(leading=()):
    """For the demo model."""
    return {
        f"{PREFIX.format(block)}.{name}": tensor
        for block, (_, width) in DEMO_BLOCKS.items()
        for name, tensor in authors_layer(width, leading).items()
    }
