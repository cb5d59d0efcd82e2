// Adds the nodes that check a file on this model, or fit it again as it was first fitted.

import { app } from "../../scripts/app.js";
import { toast } from "./dom.js";
import { USERS, addNode, changed, setValues, source, upstream, widget, wire } from "./graph.js";

const MOST_RECIPES = 12;
const STEP = 440;
const SIEVE_SETTINGS = [
  ...["unprompted", "rank", "train_steps", "learning_rate", "layers", "search_space"],
  ...["dora_scale", "negation_noise", "linearised", "calibrate"],
];

export const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

const typed = ({ concepts }) =>
  concepts.map(({ names }) => names.map(quoted).join(" | ")).join("\n");

function requireFew(recipes) {
  if (recipes.length > MOST_RECIPES) {
    throw new Error(
      `These were fitted in ${recipes.length} different ways. Add the nodes by hand.`,
    );
  }
}

export function addCheck(node, recipes) {
  requireFew(recipes);
  const checks = recipes.map((recipe) => {
    const place = placer(node);
    const check = place("ConceptEraserCheck", { concepts: typed(recipe), kind: recipe.kind });
    wire([node, 0], check);
    equip(check, node, recipe, place);
    return check;
  });
  finish(node, checks[0]);
}

/** Each recipe gets a Fit node. The new erasers take the place of the file. */
export function addRefit(node, type, recipes) {
  requireFew(recipes);
  const pictured = recipes.find((recipe) => recipe.from_pictures)?.concepts[0].name;
  if (pictured) throw new Error(`${pictured} was made from pictures. Make it again from them.`);
  const model = source(node, "model");
  const fits = recipes.map((recipe) => {
    const place = placer(node);
    const concepts = typed(recipe);
    const fit = place(USERS[type].fit, { concepts, kind: recipe.kind, method: recipe.method });
    wire(model, fit);
    equip(fit, node, recipe, place);
    wire([fit, 0], source(node, type) ? another(node, place) : node);
    return fit;
  });
  setValues(node, { [`${type}_name`]: "none", more_files: "" });
  finish(node, fits[0]);
}

/** A node like this one, just before it, for when its socket is taken. */
function another(node, place) {
  const names = ["strength", "columns", "switched_off"];
  const values = Object.fromEntries(names.map((name) => [name, widget(node, name)?.value]));
  const added = place(node.comfyClass, values);
  wire(source(node, "model"), added);
  wire([added, 0], node);
  return added;
}

function equip(target, node, { settings, size }, place) {
  wire(clipOf(node), target);
  wire(upstream(node, "VAE"), target);
  let last = null;
  for (const type of ["ConceptEraserSettings", "ConceptSieveSettings"]) {
    const own = ([name]) => SIEVE_SETTINGS.includes(name) === (type === "ConceptSieveSettings");
    const values = Object.fromEntries(Object.entries(settings).filter(own));
    if (!Object.keys(values).length) continue;
    if (values.dora_scale) values.dora_scale = String(values.dora_scale);
    const added = place(type, values);
    wire(last, added);
    last = [added, 0];
  }
  wire(last, target);
  if (size?.length === 2) {
    wire([place("EmptyLatentImage", { height: 8 * size[0], width: 8 * size[1] }), 0], target);
  }
}

/** The CLIP that the prompts are encoded with, clip skip and LoRAs included, if there is just one. */
function clipOf(node) {
  const encoders = node.graph.nodes.filter((each) => each.type.startsWith("CLIPTextEncode"));
  const used = encoders.map((encoder) => source(encoder, "clip")).filter(Boolean);
  if (used.some(([origin]) => origin !== used[0][0])) return null;
  return used[0] ?? upstream(node, "CLIP");
}

/** Lays new nodes out from right to left, below everything that is in the graph. */
function placer(node) {
  const top = Math.max(...node.graph.nodes.map((each) => each.pos[1] + each.size[1])) + 80;
  let count = 0;
  return (type, values) => addNode(type, values, [node.pos[0] - STEP * count++, top], node.graph);
}

/** The Eraser Fit Settings that feeds a node. One is added if there is none. */
export function settingsOf(node) {
  let last = node;
  for (let next; (next = source(last, "settings")); ) [last] = next;
  if (widget(last, "keep")) return last;
  const added = addNode("ConceptEraserSettings", {}, [last.pos[0] - STEP, last.pos[1]], node.graph);
  wire([added, 0], last);
  return added;
}

/** Does what a report's button offers. Names to keep join those that are there. */
export function follow(node, { inputs = {}, settings = {} }) {
  setValues(node, inputs);
  if (Object.keys(settings).length) {
    const own = settingsOf(node);
    const keep = [widget(own, "keep").value, settings.keep].filter(Boolean).join("\n");
    setValues(own, { ...settings, keep });
  }
  changed();
}

function finish(node, added) {
  app.canvas.selectNode(added);
  app.canvas.centerOnNode(added);
  changed();
  const next = clipOf(node)
    ? "Press Run."
    : "Give it the CLIP that your prompts use, and press Run.";
  toast("info", `${added.title} was added`, next);
}
