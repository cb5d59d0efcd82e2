"""Finds mistakes in a graph that would give a wrong picture and no error."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_DEMO, _LARGEST_DEMO_SIDE = "ConceptEraserDemoModel", 384
_MERGED_AWAY = (
    "This model goes into the second socket of a model merge, which keeps only its weights. The "
    "eraser is lost there, so nothing is erased after it. Put this node after the merge."
)
_TOO_LARGE = "The demo model draws noise at this size. Set the latent to 192 x 192."


def merged_away(graph: Any, node_id: Any) -> list[str]:
    """A notice, if a node's model reaches a merge only as the one whose weights are taken."""
    takers: dict[str, list[tuple[str, str]]] = {}
    for taker, name, giver in _links(graph):
        if name in ("model", "model1", "model2"):
            takers.setdefault(giver, []).append((taker, name))
    reached, waiting, second = {str(node_id)}, [str(node_id)], set()
    while waiting:
        for taker, name in takers.get(waiting.pop(), ()):
            if name == "model2":
                second.add(taker)
            elif taker not in reached:
                reached.add(taker)
                waiting.append(taker)
    merges = (taker for taker in second - reached if "Merge" in str(graph[taker].get("class_type")))
    return [_MERGED_AWAY] * any(merges)


def demo_too_large(graph: Any) -> list[str]:
    """A notice, if the demo model is the only one and an empty latent is far too large for it."""
    nodes = list(nodes_of(graph).values())
    kinds = [str(node.get("class_type")) for node in nodes]
    if _DEMO not in kinds or any("Loader" in kind and "Lora" not in kind for kind in kinds):
        return []
    empty = (node["inputs"] for node in nodes if node.get("class_type") == "EmptyLatentImage")
    sides = (inputs.get(side) for inputs in empty for side in ("width", "height"))
    return [_TOO_LARGE] * any(isinstance(side, int) and side > _LARGEST_DEMO_SIDE for side in sides)


def nodes_of(graph: Any) -> dict[str, Any]:
    """It has not been validated yet."""
    every = graph.items() if isinstance(graph, dict) else ()
    return {i: n for i, n in every if isinstance(n, dict) and isinstance(n.get("inputs"), dict)}


def _links(graph: Any) -> Iterator[tuple[str, str, str]]:
    for taker, node in nodes_of(graph).items():
        for name, value in node["inputs"].items():
            if isinstance(value, list) and len(value) == 2:
                yield taker, name, str(value[0])
