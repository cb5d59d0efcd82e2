// Small operations on nodes.

import { app } from "../../scripts/app.js";

const GAP = 50;

/** The nodes that use a file, by its type. */
export const USERS = {
  eraser: { node: "ConceptEraserApply", fit: "ConceptEraserFit", socket: "ERASER" },
  sieve: { node: "ConceptSieveMerge", fit: "ConceptSieveFit", socket: "SIEVE" },
};

export const isOurs = (type) => /^Concept(Eraser|Sieve)/.test(type ?? "");

export const rootGraph = () => app.rootGraph ?? app.graph;

export const everyGraph = () => [rootGraph(), ...(rootGraph().subgraphs?.values() ?? [])];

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
  node.pos = freePlace(graph, position ?? [left + width / 2, top + height / 4], node.size);
  graph.add(node);
  setValues(node, values);
  return node;
}

/** The place itself, or the first below it where the node would cover no other. */
function freePlace(graph, [left, top], [width, height]) {
  const covers = ({ pos, size }) =>
    pos[0] < left + width &&
    left < pos[0] + size[0] &&
    pos[1] < top + height + GAP &&
    top < pos[1] + size[1] + GAP;
  for (let other; (other = graph.nodes.find(covers)); )
    top = other.pos[1] + other.size[1] + GAP + 1;
  return [left, top];
}

/** The output that feeds an input, as a node and a slot. */
export function source(node, name) {
  const slot = node.findInputSlot(name);
  const link = slot >= 0 && node.getInputLink(slot);
  const giver = link && node.graph.getNodeById(link.origin_id);
  return giver ? [giver, link.origin_slot] : null;
}

/** As `source`, from before any Reroute nodes. */
export function origin(node, name) {
  const found = source(node, name);
  return found?.[0].type === "Reroute" ? origin(found[0], found[0].inputs[0].name) : found;
}

/** To the named input, or else to the first of the output's type. */
export function wire(output, target, input = null) {
  const [node, slot] = output ?? [];
  if (!node) return;
  // `connectByType` takes the first free input of the type, so the named one is freed for it.
  if (input) target.disconnectInput(target.findInputSlot(input));
  node.connectByType(slot, target, node.outputs[slot].type);
}

/** The nearest output of a type along the chain of models that feeds a node. */
export function upstream(node, type) {
  const seen = new Set();
  for (let at = node; at && !seen.has(at); ) {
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
  let node = { subgraph: rootGraph() };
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
export function addPanel(node, name, element, height, most = undefined) {
  const panel = node.addDOMWidget(name, "concept_eraser", element, {
    serialize: false,
    getMinHeight: () => height,
    getMaxHeight: () => most,
  });
  panel.serialize = false;
  return panel;
}

export function growToFit(node, width = 0) {
  const least = node.computeSize();
  node.setSize([Math.max(node.size[0], least[0], width), Math.max(node.size[1], least[1])]);
  node.setDirtyCanvas(true, true);
}
