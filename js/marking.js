// A prompt with the words marked that switched each eraser on, and a box to try another in.

import { app } from "../../scripts/app.js";
import { abridged, el, fill } from "./dom.js";
import { nodeById } from "./graph.js";
import { clipLink } from "./prompts.js";
import { runAside } from "./runs.js";

/** From an explanation, as Explain Erasers gives it. */
export function marked({ prompt, hits, ungated }) {
  const owners = Array(prompt.length).fill(null);
  for (const hit of hits) {
    const start = placeOf(hit.words, prompt);
    if (start >= 0) owners.fill(hit.concept, start, start + hit.words.length);
  }
  const starts = [...owners.keys()].filter((at) => !at || owners[at] !== owners[at - 1]);
  const parts = starts.map((start, index) => {
    const text = prompt.slice(start, starts[index + 1]);
    return owners[start] ? el("mark", { title: owners[start] }, text) : text;
  });
  const names = abridged([...new Set(hits.map((hit) => hit.concept))]);
  const always = ungated.length > 0 && ` These may act on any prompt: ${abridged(ungated)}.`;
  const result = names ? `The marked words switch on: ${names}.` : "No word switches an eraser on.";
  return el("div.marked", el("div.prose", parts), el("div.quiet", result, always));
}

/** Where they stand by themselves, so that "cat" is not found in "cathedral". */
function placeOf(words, prompt) {
  const literal = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const whole = prompt.search(new RegExp(`(?<!\\p{L})${literal}(?!\\p{L})`, "u"));
  return whole >= 0 ? whole : prompt.indexOf(words);
}

export function tryBox(node) {
  const placeholder = "Try a prompt, and press Enter. Nothing is drawn.";
  const field = el("input.field", { label: "Try a prompt", placeholder });
  const answer = el("div.news", { role: "status" });
  field.onkeydown = async (event) => {
    event.stopPropagation();
    if (event.key !== "Enter" || !field.value.trim()) return;
    fill(answer, el("div.quiet", "Asking the model."));
    const shown = await explain(node, field.value).then(marked, (error) =>
      el("div.fault", error.message),
    );
    fill(answer, shown);
  };
  return el("div.stack", field, answer);
}

async function explain(node, prompts) {
  const { output } = await app.graphToPrompt();
  const id = Object.keys(output).find((each) => nodeById(each) === node);
  const [model, clip] = [output[id]?.inputs.model, clipLink(output, id, "positive")];
  if (!model || !clip) throw new Error("Connect this node's model and its positive prompt first.");
  const inputs = { model, clip, prompts, latent: output[id].inputs.latent_image };
  const { explained } = await runAside(output, { class_type: "ConceptEraserExplain", inputs });
  return explained[0];
}
