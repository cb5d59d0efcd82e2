"""Has a graph's prompts noted if it applies an eraser. Until one does, ComfyUI is left alone."""

from __future__ import annotations

from typing import Any

import nodes as host_nodes
import server

from ..concept_eraser.hosts.comfyui.listening import listen

_APPLY, _MARK = "ConceptEraserApply", "concept_eraser_noted"


def watch_the_queue() -> None:
    if (running := getattr(server.PromptServer, "instance", None)) is not None:
        running.add_on_prompt_handler(_before_it_runs)


def _before_it_runs(request: dict[str, Any]) -> dict[str, Any]:
    """ComfyUI's cache may hold encodings from before anyone listened, and those have no words.

    An undeclared input is not given to its node, but is part of the node's key in that cache.
    """
    graph = request.get("prompt")
    listed = [n for n in graph.values() if isinstance(n, dict)] if isinstance(graph, dict) else []
    if any(node.get("class_type") == _APPLY for node in listed):
        listen()
        for node in filter(_encodes_text, listed):
            node["inputs"][_MARK] = True
    return request


def _encodes_text(node: dict[str, Any]) -> bool:
    declared = host_nodes.NODE_CLASS_MAPPINGS.get(node.get("class_type"))
    outputs = getattr(declared, "RETURN_TYPES", ())
    return "clip" in node.get("inputs", ()) and "CONDITIONING" in outputs
