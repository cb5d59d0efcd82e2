"""Builds prompts for ComfyUI's API, by hand or from a saved workflow."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

DEMO_SAMPLING = {"steps": 12, "cfg": 3.0, "sampler_name": "euler", "scheduler": "simple"}
BLANK_SETTINGS = {
    **dict.fromkeys(
        ["templates", "pool", "keep", "replace_with", "surrogate", "example_prompts"], ""
    ),
    **dict.fromkeys(["steps", "cfg", "fit_seed"], 0),
}
_WIDGET_TYPES = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")


class Node(NamedTuple):
    """One output of a node, and in JSON a link to it."""

    id: str
    output: int = 0

    def out(self, output: int) -> Node:
        return Node(self.id, output)


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[str, dict[str, Any]] = {}

    def add(self, class_type: str, **inputs: Any) -> Node:
        node = Node(str(max(map(int, self.nodes), default=0) + 1))
        self.nodes[node.id] = {"class_type": class_type, "inputs": inputs}
        return node


class Studio(Graph):
    """A graph around one loader, with the usual pieces ready made."""

    def __init__(self, loader: str = "ConceptEraserDemoModel", **inputs: Any) -> None:
        super().__init__()
        self.model = self.add(loader, **inputs)
        self.clip, self.vae = self.model.out(1), self.model.out(2)

    def fit(
        self,
        concepts: str,
        kind: str = "style",
        settings: dict[str, Any] | None = None,
        **more: Any,
    ) -> Node:
        inputs = {"model": self.model, "clip": self.clip, "method": "gloce"} | more
        if settings:
            inputs["settings"] = self.add("ConceptEraserSettings", **BLANK_SETTINGS | settings)
        return self.add("ConceptEraserFit", concepts=concepts, kind=kind, **inputs)

    def apply(self, eraser_name: str = "none", **more: Any) -> Node:
        inputs = {"model": self.model, "strength": 1.0} | more
        return self.add("ConceptEraserApply", eraser_name=eraser_name, **inputs)

    def merge(self, sieve_name: str = "none", **more: Any) -> Node:
        inputs = {"model": self.model, "strength": 1.0, "columns": 0.0} | more
        return self.add("ConceptSieveMerge", sieve_name=sieve_name, **inputs)

    def text(self, text: str) -> Node:
        return self.add("CLIPTextEncode", clip=self.clip, text=text)

    def latent(self, width: int = 192, height: int = 192, batch: int = 1) -> Node:
        return self.add("EmptyLatentImage", width=width, height=height, batch_size=batch)

    def sampling(
        self, model: Node, prompt: str | Node, negative: str = "", batch: int = 1, **more: Any
    ) -> dict[str, Any]:
        """The inputs that KSampler and Gate Heatmap share."""
        return {
            "model": model,
            "positive": self.text(prompt) if isinstance(prompt, str) else prompt,
            "negative": self.text(negative),
            "latent_image": self.latent(batch=batch),
            "seed": 1,
            **DEMO_SAMPLING,
            **more,
        }

    def draw(self, model: Node, prompt: str | Node, **more: Any) -> Node:
        sampled = self.add("KSampler", **{"denoise": 1.0} | self.sampling(model, prompt, **more))
        return self.show(sampled)

    def show(self, latent: Node) -> Node:
        return self.add("PreviewImage", images=self.add("VAEDecode", samples=latent, vae=self.vae))


def fitted_file(outputs: dict[str, Any], fit: Node) -> str:
    """The first file that a Fit node's report names."""
    return re.findall(r"(?:saved as|reused) (.+\.safetensors)", outputs[fit.id]["report"][0])[0]


def from_workflow(workflow: dict[str, Any], object_info: dict[str, Any]) -> Graph:
    """What the editor would queue for a saved workflow."""
    sources = {link[0]: Node(str(link[1]), link[2]) for link in workflow["links"]}
    graph = Graph()
    for node in workflow["nodes"]:
        if node["type"] in ("Note", "MarkdownNote"):
            continue
        declared = object_info[node["type"]]["input"]
        values, inputs = iter(node.get("widgets_values", ())), {}
        for name, (kind, *options) in (declared["required"] | declared.get("optional", {})).items():
            if isinstance(kind, list) or kind in _WIDGET_TYPES:
                if (value := next(values, None)) is None:
                    break  # It was saved before this input was added.
                inputs[name] = value
                if options and options[0].get("control_after_generate"):
                    next(values)
        linked = {
            s["name"]: sources[s["link"]] for s in node["inputs"] if s.get("link") is not None
        }
        graph.nodes[str(node["id"])] = {"class_type": node["type"], "inputs": inputs | linked}
    return graph
