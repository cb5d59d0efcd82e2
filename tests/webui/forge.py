"""A stand-in for Forge around the demo's UNet: its patcher, its order of rows, and its resets."""

import copy
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import torch


class Patcher:
    def __init__(self, unet, alphas):
        self.model = torch.nn.ModuleDict({"diffusion_model": unet})
        sigmas = ((1 - alphas) / alphas).sqrt()
        self.model.predictor = SimpleNamespace(sigmas=sigmas, prediction_type="v_prediction")
        self.model.computation_dtype = torch.float32
        self.load_device, self.lora_loader = torch.device("cpu"), SimpleNamespace(backup={})
        self.model_options = {"attn2_patch": [], "attn2_output_patch": []}

    def clone(self):
        other = copy.copy(self)
        other.model_options = copy.deepcopy(self.model_options)
        return other

    def set_model_attn2_patch(self, patch):
        self.model_options["attn2_patch"].append(patch)

    def set_model_attn2_output_patch(self, patch):
        self.model_options["attn2_output_patch"].append(patch)

    def predict(self, x, timestep, texts, tiles=1):
        """`texts` are by role: 0 for the prompt, and 1 for the negative one."""
        unet, rows = self.model.diffusion_model, len(x) * len(texts)
        call = {
            "cond_or_uncond": list(texts),
            "sigmas": self.model.predictor.sigmas[timestep].repeat(len(x)),
            "original_shape": [rows, *x.shape[1:]],
        }
        with ExitStack() as hooks:
            for path, module in unet.named_modules():
                if path.endswith("attn2"):
                    kind, number, *_, depth, _ = path.replace("_block.", "_blocks.0.").split(".")
                    place = kind.removesuffix("_blocks"), int(number)
                    hook = partial(self._attend, call | {"block": place, "block_index": int(depth)})
                    hooks.callback(module.register_forward_hook(hook, with_kwargs=True).remove)
            timesteps = torch.full([rows * tiles], float(timestep))
            text = torch.cat([*texts.values()] * tiles)
            output = unet(torch.cat([x] * len(texts) * tiles), timesteps, text)
        by_role = output.unflatten(0, (tiles, len(texts), -1)).transpose(0, 1).flatten(1, 2)
        return dict(zip(texts, by_role, strict=True))

    def _attend(self, options, module, args, named, output):
        for patch in self.model_options["attn2_patch"]:
            patch(args[0], named["context"], named["context"], options)
        for patch in self.model_options["attn2_output_patch"]:
            output = patch(output, options)
        return output


class Model:
    """Forge's `sd_model`."""

    def __init__(self, unet, alphas):
        self.original = Patcher(unet, alphas)
        self.reset()

    def reset(self):
        self.forge_objects = SimpleNamespace(unet=self.original)


def step(host, x, timestep, texts, calls, tiles=1):
    """One step of Forge's sampler. `calls` lists the roles that go through the UNet together."""
    host.script_callbacks.cfg_denoiser_callback(SimpleNamespace(x=x, text_cond=texts[0]))
    unet, outputs = host.shared.sd_model.forge_objects.unet, {}
    for roles in calls:
        outputs |= unet.predict(x, timestep, {role: texts[role] for role in roles}, tiles)
    return outputs
