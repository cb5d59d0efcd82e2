// Small operations on nodes.

import { app } from "../../scripts/app.js";

/** The nodes that use a file, by its type. */
export const USERS = {
  eraser: { node: "ConceptEraserApply", fit: "ConceptEraserFit", socket: "ERASER" },
  sieve: { node: "ConceptSieveMerge", fit: "ConceptSieveFit", socket: "SIEVE" },
};

export const widget = (node, name) => node.widgets?.find((each) => each.name === name);

export function setValues(node, values) {
  for (const [name, value] of Object.entries(values)) {
    const found = widget(node, name);
    if (!found) continue;
    found.value = value;
    found.callback?.(value);
  }
  node.setDirtyCanvas(true, true);
}

/** Tells the editor's undo history, which does not notice changes made from our elements. */
export function changed() {
  app.extensionManager.workflow?.activeWorkflow?.changeTracker?.checkState();
}

export function addNode(type, values, position = null, graph = app.canvas.graph) {
  const node = window.LiteGraph.createNode(type);
  const [left, top, width, height] = app.canvas.ds.visible_area;
  node.pos = position ?? [left + width / 2, top + height / 4];
  graph.add(node);
  setValues(node, values);
  return node;
}

/** The output that feeds an input, as a node and a slot. */
export function source(node, name) {
  const link = node.getInputLink(node.findInputSlot(name));
  const origin = link && node.graph.getNodeById(link.origin_id);
  return origin ? [origin, link.origin_slot] : null;
}

export function wire(output, target) {
  const [node, slot] = output ?? [];
  node?.connectByType(slot, target, node.outputs[slot].type);
}

/** The nearest output of a type along the chain of models that feeds a node. */
export function upstream(node, type) {
  const seen = new Set();
  for (let at = node; at && !seen.has(at);) {
    seen.add(at);
    const slot = at.outputs?.findIndex((output) => output.type === type);
    if (slot >= 0) return [at, slot];
    const input = at.inputs?.find((each) => ["MODEL", "*", ""].includes(each.type));
    at = input && source(at, input.name)?.[0];
  }
  return null;
}

/** By the id that the server uses, which is a path for a node inside a subgraph. */
export function nodeById(id) {
  let node = { subgraph: app.rootGraph ?? app.graph };
  for (const step of String(id).split(":")) node = node?.subgraph?.getNodeById(step);
  return node;
}

export function after(object, method, action) {
  const original = object[method];
  object[method] = function (...args) {
    const result = original?.apply(this, args);
    action(...args);
    return result;
  };
}

/** Our element below a node's widgets. It is in neither the prompt nor the saved workflow. */
export function addPanel(node, name, element, height) {
  const panel = node.addDOMWidget(name, "concept_eraser", element, {
    serialize: false,
    getMinHeight: () => height,
  });
  panel.serialize = false;
  return panel;
}

export function growToFit(node, width = 0) {
  const least = node.computeSize();
  node.setSize([Math.max(node.size[0], least[0], width), Math.max(node.size[1], least[1])]);
  node.setDirtyCanvas(true, true);
}
