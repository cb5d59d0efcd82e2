// The card on Apply and Merge: what the chosen file is, and what it did in the last run.

import { api } from "../../scripts/api.js";
import { button, counted, el, fill, paged } from "./dom.js";
import { addPanel, after, changed, growToFit, nodeById, setValues, widget } from "./graph.js";
import { addCheck, addRefit, quoted } from "./recipes.js";
import { library, request } from "./server.js";
import { byline, facts, preview, title, verdictBadge } from "./summary.js";

const PAGE = 50;
const MOST_NAMED = 8;
const NOTICE = /^(Fitted on another checkpoint|Checked as \w+[,:]|Unlikely to erase, )/;

const FOREIGN = /^Fitted on another checkpoint/;

const cards = new WeakMap();
let run = 0;

const identity = (name) =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .split(/[\s_]+/)
    .join(" ")
    .trim();

export function listenForGates() {
  api.addEventListener("execution_start", () => run++);
  api.addEventListener("concept_eraser.gates", ({ detail }) => {
    cards.get(nodeById(detail.node))?.gatesOpened(detail.opened);
  });
}

export function addCard(node, type) {
  cards.set(node, new Card(node, type));
}

class Card {
  constructor(node, type) {
    Object.assign(this, {
      node,
      type,
      model: null,
      file: null,
      asked: 0,
      opened: null,
      notices: [],
    });
    [this.news, this.about] = [el("div.stack.news"), el("div.stack")];
    addPanel(node, "card", el("div.root.box.card", this.news, this.about), 190);
    growToFit(node, 340);

    const load = () => this.load();
    after(widget(node, `${type}_name`), "callback", () => {
      [this.opened, this.notices] = [null, []];
      load();
    });
    after(widget(node, "switched_off"), "callback", () => this.tick());
    after(node, "onConfigure", () => {
      // Workflows from before switched_off may have saved the node's last notice in its place.
      if (NOTICE.test(widget(node, "switched_off").value)) setValues(node, { switched_off: "" });
      queueMicrotask(() => (growToFit(node), load()));
    });
    after(node, "onExecuted", (output) => {
      [this.model, this.notices] = [output?.model?.[0], output?.text ?? []];
      this.draw();
    });
    after(node, "onAdded", () => library.watchers.add(load));
    after(node, "onRemoved", () => library.watchers.delete(load));
    this.draw();
  }

  get name() {
    return widget(this.node, `${this.type}_name`).value;
  }

  async load() {
    const turn = ++this.asked;
    const query = { name: this.name, type: this.type };
    const failed = (error) => ({ files: [{ error: error.message }], recipes: [] });
    const file = this.name === "none" ? null : await request("card", query).catch(failed);
    if (turn !== this.asked) return;
    this.file = file;
    this.draw();
  }

  /** Those that will be applied, once a run has told us the model's family. */
  get recipes() {
    const all = this.file?.recipes ?? [];
    const own = all.filter((recipe) => recipe.family === this.model?.family);
    return own.length ? own : all;
  }

  /** The same, with only the concepts that are switched on. */
  get recipesOn() {
    return this.recipes
      .map((recipe) => ({ ...recipe, concepts: recipe.concepts.filter((c) => this.isOn(c)) }))
      .filter((recipe) => recipe.concepts.length);
  }

  gatesOpened(opened) {
    if (!this.opened || this.run !== run) [this.opened, this.run] = [new Map(), run];
    for (const [name, share] of opened) {
      this.opened.set(name, Math.max(share, this.opened.get(name) ?? 0));
    }
    this.drawNews();
  }

  drawNews() {
    const foreign =
      this.model && this.recipesOn.filter((r) => r.checkpoint !== this.model.checkpoint);
    const offered = foreign?.length > 0 && this.notices.some((text) => FOREIGN.test(text));
    const notices = this.notices.filter(
      (text) => !(offered && FOREIGN.test(text)),
    );
    fill(
      this.news,
      this.opened && el("div.gates", gatesLine(this.opened)),
      notices.map((text) => el("div.notice", text)),
      offered &&
        el(
          "div.notice.stack",
          "Fitted on another checkpoint, and unchecked on this one.",
          el(
            "div.actions",
            button("Check", () => addCheck(this.node, foreign), "Add a node that checks it here"),
            button(
              "Refit",
              () => addRefit(this.node, this.type, this.recipesOn),
              "Add the nodes that fit it here, as it was first fitted",
            ),
          ),
        ),
    );
  }

  draw() {
    this.drawNews();
    if (!this.file) {
      fill(
        this.about,
        el("div.quiet", `Pick a file, drop one here, or use the ${this.type} socket.`),
      );
      return;
    }
    const { files } = this.file;
    const faults = files.filter((file) => file.error).slice(0, MOST_NAMED);
    const single = files.length === 1 && !faults.length && files[0];
    const concepts = new Map(
      this.recipes.flatMap((r) => r.concepts).map((c) => [identity(c.names.join("|")), c]),
    );
    fill(
      this.about,
      faults.map((file) => el("div.fault", file.error)),
      single && [
        el(
          "div.row",
          el("div.stack", el("strong", title(single)), byline(single), facts(single)),
          preview(single),
        ),
      ],
      files.length > 1 && [el("strong", this.name), el("div.quiet", folderLine(files))],
      single &&
        !single.description.endsWith("for Concept Eraser.") &&
        el("div.prose", single.description),
      concepts.size > 0 && [this.conceptList([...concepts.values()]), recipeList(this.recipes)],
    );
  }

  conceptList(concepts) {
    const list = el("div.stack");
    const show = (text) => {
      const found = concepts.filter(({ names }) =>
        identity(names.join(" ")).includes(identity(text)),
      );
      fill(
        list,
        paged(found, (concept) => this.conceptRow(concept), PAGE),
      );
    };
    const search = { type: "search", label: "Find a concept", placeholder: "Find a concept" };
    search.oninput = (event) => show(event.target.value);
    show("");
    return [concepts.length > MOST_NAMED && el("input.field", search), list];
  }

  conceptRow(concept) {
    const box = el("input", { type: "checkbox", concept, checked: this.isOn(concept) });
    box.onchange = () => {
      const names = this.switchedOff().filter((name) => !goesBy(concept, name));
      if (!box.checked) names.push(concept.name);
      setValues(this.node, { switched_off: names.map(quoted).join(", ") });
      changed();
    };
    return el(
      "label.row.concept",
      box,
      el("span", concept.names.join(" | ")),
      verdictBadge(concept.verdict),
    );
  }

  switchedOff() {
    const fields = widget(this.node, "switched_off").value.matchAll(
      /\s*"((?:[^"]|"")*)"|[^,;|\n]+/g,
    );
    return [...fields]
      .map(([bare, inner]) => inner?.replaceAll('""', '"') ?? bare.trim())
      .filter(Boolean);
  }

  isOn(concept) {
    return !this.switchedOff().some((name) => goesBy(concept, name));
  }

  tick() {
    this.drawNews();
    for (const box of this.about.querySelectorAll("[type=checkbox]"))
      box.checked = this.isOn(box.concept);
  }
}

function goesBy(concept, name) {
  return concept.names.some((own) => identity(own) === identity(name));
}

function gatesLine(opened) {
  if (!opened.size) return "Last run: no gate opened.";
  const percent = (share) => (share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);
  const most = [...opened].sort((a, b) => b[1] - a[1]).slice(0, MOST_NAMED);
  const rest = opened.size > MOST_NAMED ? ` and ${counted(opened.size - MOST_NAMED)} more` : "";
  const names = most.map(([name, share]) => `${name} (${percent(share)})`).join(", ");
  return `Last run: gates opened for ${names}${rest}.`;
}

function folderLine(files) {
  const distinct = (field) => [...new Set(files.map((file) => file[field]).filter(Boolean))];
  const words = ["family_title", "kind", "method", "author"].flatMap(distinct);
  return [counted(files.length, "file"), ...words.slice(0, 2 * MOST_NAMED)].join(" · ");
}

/** Every word that the file carries, so that its owner knows what they pass on. */
function recipeList(recipes) {
  const line = (name, value) =>
    value !== "" && el("div.prose", el("span.quiet", `${name}: `), String(value));
  const entries = recipes.flatMap((recipe) => [
    () =>
      el(
        "div",
        line("method", recipe.method),
        Object.entries(recipe.settings).map((pair) => line(...pair)),
      ),
    ...recipe.concepts.map(
      (concept) => () =>
        el(
          "div",
          el("strong", concept.name),
          line("drawn by the words", concept.words.join("; ")),
          line("replaced with", concept.replaced_with.join("; ")),
          line("told apart from", concept.told_apart_from.join("; ")),
          line("tried", concept.tried.join("; ")),
          Object.entries(concept.details).map((pair) => line(...pair)),
        ),
    ),
  ]);
  return el(
    "details",
    el("summary", "How it was fitted"),
    paged(entries, (draw) => draw(), PAGE),
  );
}
