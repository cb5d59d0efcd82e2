// The editor's entry point: which of our nodes gets what.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { addCard, listenForGates } from "./card.js";
import { attempt, button, chooseFiles, el, fill } from "./dom.js";
import { addExplorer } from "./explorer.js";
import { USERS, addNode, addPanel, after, changed, growToFit, setValues, widget } from "./graph.js";
import { importFiles, isList, readLists } from "./importing.js";
import { registerPanel } from "./panel.js";
import { reload } from "./server.js";

const REPORTING = ["EraserFit", "SieveFit", "EraserCheck", "EraserExplain", "EraserBundle", "SieveExport"];

app.registerExtension({
  name: "ConceptEraser",

  setup() {
    const href = new URL("style.css", import.meta.url);
    document.head.append(el("link", { rel: "stylesheet", href }));
    registerPanel();
    listenForGates();
    api.addEventListener("concept_eraser.library", () => attempt(reload));
    attempt(reload);
  },

  nodeCreated(node) {
    const id = node.comfyClass ?? "";
    if (!/^Concept(Eraser|Sieve)/.test(id)) return;
    for (const [type, user] of Object.entries(USERS)) if (id === user.node) addCard(node, type);
    if (REPORTING.some((name) => id === `Concept${name}`)) addReport(node);
    if (id === "ConceptEraserHeatmap") addExplorer(node);
    acceptDrops(node);
  },
});

function addReport(node) {
  const report = el("div.stack.report", el("div.quiet", "The report appears here after a run."));
  const load = () => chooseFiles(".txt,.csv,.tsv", (files) => takeLists(node, files));
  const loading = widget(node, "concepts") && el("div.actions", button("Load a list file", load));
  addPanel(node, "report", el("div.root.box", report, loading), 130);
  growToFit(node);
  after(node, "onConfigure", () => queueMicrotask(() => growToFit(node)));
  after(node, "onExecuted", (output) => {
    // The host keeps its line of progress after the node has finished.
    const progress = widget(node, "$$node-text-preview");
    if (progress) node.removeWidget(progress);
    if (output?.report) fill(report, output.report[0].split("\n\n").map(paragraph));
  });
}

function paragraph(text) {
  const [first, ...points] = text.split("\n- ");
  if (!points.length) return el("div.prose", first);
  return el(
    "div",
    el("strong", first),
    el(
      "ul",
      points.map((point) => el("li", point)),
    ),
  );
}

function acceptDrops(node) {
  // A picture or a workflow is for the editor, wherever it lands.
  const ours = (event) =>
    [...(event.dataTransfer?.files ?? [])].filter(
      (file) => !/^(image|video|audio)\/|json$/.test(file.type),
    );
  node.onDragOver = (event) => Boolean(event.dataTransfer?.types.includes("Files"));
  node.onDragDrop = (event) => {
    const files = ours(event);
    if (files.length) attempt(() => take(node, files));
    return files.length > 0;
  };
  // The canvas does not see a drop on a text box or on one of our panels.
  for (const { element } of node.widgets ?? []) {
    element?.addEventListener(
      "dragover",
      (event) => node.onDragOver(event) && event.preventDefault(),
    );
    element?.addEventListener("drop", (event) => {
      if (!node.onDragDrop(event)) return;
      event.preventDefault();
      event.stopPropagation();
    });
  }
}

async function take(node, files) {
  const lists = files.filter(isList);
  if (lists.length && !widget(node, "concepts")) throw new Error("Drop a list on a Fit node.");
  if (lists.length) await takeLists(node, lists);
  const [added] = await importFiles(files.filter((file) => !isList(file)));
  if (!added) return;
  const values = { [`${added.type}_name`]: added.name };
  if (widget(node, `${added.type}_name`)) setValues(node, values);
  else
    addNode(
      USERS[added.type].node,
      values,
      [node.pos[0] + node.size[0] + 40, node.pos[1]],
      node.graph,
    );
  changed();
}

async function takeLists(node, files) {
  const concepts = await readLists(files);
  if (!concepts) return;
  setValues(node, { concepts });
  changed();
}
