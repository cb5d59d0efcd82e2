// The editor's entry point: which of our nodes gets what.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { addCard, listenForGates } from "./card.js";
import { attempt, button, chooseFiles, el, fill } from "./dom.js";
import { addExplorer } from "./explorer.js";
import { USERS, addNode, addPanel, after, changed, growToFit } from "./graph.js";
import { nodeById, setValues, source, widget, wire } from "./graph.js";
import { importFiles, isList, readLists, sendList } from "./importing.js";
import { registerPanel } from "./panel.js";
import { PICTURE_TYPES, sendPictures } from "./pictures.js";
import { showRules } from "./rules.js";
import { reload } from "./server.js";

const REPORTING = ["EraserFit", "SieveFit", "EraserCheck", "EraserExplain", "EraserBundle", "SieveExport"];
REPORTING.push("EraserSync", "EraserFitPictures", "EraserLoadPictures");

const reports = new WeakMap();

app.registerExtension({
  name: "ConceptEraser",

  setup() {
    const href = new URL("style.css", import.meta.url);
    document.head.append(el("link", { rel: "stylesheet", href }));
    registerPanel();
    listenForGates();
    showRules();
    api.addEventListener("concept_eraser.report", ({ detail }) => {
      reports.get(nodeById(detail.node))?.(detail.text);
    });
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
  const load = () => chooseFiles(".txt,.csv,.tsv,.json", (files) => takeLists(node, files));
  const loading = takesLists(node) && el("div.actions", button("Load a list file", load));
  const choose = () => chooseFiles(PICTURE_TYPES, (files) => take(node, files));
  const choosing = widget(node, "folder") && el("div.actions", button("Choose pictures", choose));
  const show = (text) => fill(report, text.split("\n\n").map(paragraph));
  reports.set(node, show);
  addPanel(node, "report", el("div.root.box", report, loading, choosing), 130);
  growToFit(node);
  after(node, "onConfigure", () => queueMicrotask(() => growToFit(node)));
  after(node, "onExecuted", (output) => {
    // The host keeps its line of progress after the node has finished.
    const progress = widget(node, "$$node-text-preview");
    if (progress) node.removeWidget(progress);
    if (output?.report) show(output.report[0]);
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
      (file) => widget(node, "folder") || !/^(image|video|audio)\/|json$/.test(file.type),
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
  if (widget(node, "folder")) {
    setValues(node, { folder: await sendPictures(files) });
    return changed();
  }
  const lists = files.filter(isList);
  if (lists.length && !takesLists(node)) throw new Error("Drop a list on a Fit node.");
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

const takesLists = (node) => widget(node, "concepts") ?? widget(node, "list_file");

async function takeLists(node, files) {
  if (widget(node, "list_file") && files.length > 1) throw new Error("Drop one list at a time.");
  const list = await readLists(files);
  if (!list) return;
  if (widget(node, "list_file")) {
    setValues(node, { list_file: await sendList(files[0]), column: list.column });
    reports.get(node)([`${files[0].name}\n- ${list.concepts.join("\n- ")}`, ...list.notes].join("\n\n"));
  } else {
    setValues(node, { concepts: list.concepts.join("\n") });
    if (list.keep.length) setValues(settingsOf(node), { keep: list.keep.join("\n") });
  }
  changed();
}

/** The Eraser Fit Settings that feeds a node. One is added if there is none. */
function settingsOf(node) {
  let last = node;
  for (let next; (next = last.findInputSlot("settings") >= 0 && source(last, "settings")); ) {
    [last] = next;
  }
  if (widget(last, "keep")) return last;
  const added = addNode("ConceptEraserSettings", {}, [last.pos[0] - 440, last.pos[1]], node.graph);
  wire([added, 0], last);
  return added;
}
