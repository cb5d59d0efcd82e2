// Reads a prompt, which is a graph as the server gets it.

import { isOurs } from "./graph.js";

const CARRY_A_MODEL = ["MODEL", "GUIDER", "*"];

const outputsOf = (node) =>
  window.LiteGraph.registered_node_types[node?.class_type]?.nodeData?.output ?? [];

const linksOf = (node) => Object.entries(node?.inputs ?? {}).filter(([, to]) => Array.isArray(to));

const carriesAModel = (prompt, [id, slot]) => CARRY_A_MODEL.includes(outputsOf(prompt[id])[slot]);

/** The nodes that take a model or a guider, and give a latent or, like a detailer, a picture. */
export function samplersOf(prompt) {
  const takesAModel = (node) => linksOf(node).some(([, link]) => carriesAModel(prompt, link));
  const details = (node) =>
    outputsOf(node).includes("IMAGE") && "model" in node.inputs && !isOurs(node.class_type);
  const samples = (node) =>
    takesAModel(node) && (outputsOf(node).includes("LATENT") || details(node));
  return Object.keys(prompt).filter((id) => samples(prompt[id]));
}

/** The samplers that a node's model reaches. */
export function samplersAfter(prompt, id) {
  const follows = (link) => carriesAModel(prompt, link);
  return samplersOf(prompt).filter((sampler) => ancestors(prompt, [sampler], follows).has(id));
}

/** Equal for two prompts in which these nodes get the same inputs. */
export function signature(prompt, ids) {
  const every = [...ancestors(prompt, ids)].sort();
  return JSON.stringify(every.map((id) => [id, prompt[id]?.class_type, prompt[id]?.inputs]));
}

/** The link to the CLIP that encoded one of a node's conditionings. */
export function clipLink(prompt, id, input) {
  const start = prompt[id]?.inputs[input]?.[0];
  const before = [...ancestors(prompt, start ? [start] : [])];
  return before.map((each) => prompt[each]?.inputs.clip).find(Array.isArray);
}

/** With the nodes themselves, the nearest first. */
function ancestors(prompt, ids, follows = () => true) {
  const found = new Set(ids.map(String));
  for (const id of found) {
    for (const [, link] of linksOf(prompt[id])) if (follows(link)) found.add(String(link[0]));
  }
  return found;
}
