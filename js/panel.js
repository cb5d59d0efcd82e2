// The library, in the sidebar.

import { app } from "../../scripts/app.js";
import { attempt, button, chooseFiles, counted, el, fill, paged, select } from "./dom.js";
import { USERS, addNode, changed } from "./graph.js";
import { importFiles } from "./importing.js";
import { library, reload, url } from "./server.js";
import { byline, facts, preview, title } from "./summary.js";

const PAGE = 40;

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function registerPanel() {
  let panel = null;
  app.extensionManager.registerSidebarTab({
    id: "concept-eraser",
    icon: "pi pi-eraser",
    title: "Erasers",
    tooltip: "Erasers, bundles and sieves",
    type: "custom",
    render(container) {
      panel ??= buildPanel();
      if (panel.parentNode === container) return;
      container.style.height = "100%";
      container.replaceChildren(panel);
      attempt(reload);
    },
  });
}

function buildPanel() {
  const search = el("input.field", { type: "search", placeholder: "Search", label: "Search" });
  const [family, kind] = [select("Family", [], show), select("Kind", [], show)];
  const [status, results] = [el("div.quiet", { role: "status" }), el("div.results")];
  let entries = [];

  function index() {
    entries = library.files.map((file) => {
      const words = [
        file.name,
        file.title,
        file.author,
        file.description,
        ...(file.concepts ?? []),
      ];
      return { file, text: folded(words.join("\n")) };
    });
    offer(family, "All families", "family_title");
    offer(kind, "All kinds", "kind");
    show();
  }

  function show() {
    const words = folded(search.value).split(/[\s_]+/);
    const wanted = ({ file, text }) =>
      ["", file.family_title].includes(family.value) &&
      ["", file.kind].includes(kind.value) &&
      words.every((word) => text.includes(word));
    const found = entries.filter(wanted).map((entry) => entry.file);
    status.textContent = `${counted(found.length)} of ${counted(entries.length, "file")}. Drop files here to add them.`;
    fill(results, paged(found, row, PAGE));
  }

  const take = (files) =>
    importFiles(files, (name, share) => {
      if (name === null) show();
      else status.textContent = `Sending ${name}: ${Math.round(100 * share)}%`;
    });

  const panel = el(
    "div.root.panel",
    el(
      "div.row",
      el("h3", "Erasers"),
      el(
        "div.actions",
        button("Import", () => chooseFiles(".safetensors", take)),
        button("Refresh", reload),
      ),
    ),
    search,
    el("div.filters", family, kind),
    status,
    results,
  );
  search.oninput = show;
  panel.ondragover = (event) => {
    event.preventDefault();
    panel.classList.add("ce-over");
  };
  panel.ondragleave = () => panel.classList.remove("ce-over");
  panel.ondrop = (event) => {
    event.preventDefault();
    event.stopPropagation();
    panel.classList.remove("ce-over");
    attempt(() => take([...event.dataTransfer.files]));
  };
  library.watchers.add(index);
  index();
  return panel;
}

function offer(menu, all, field) {
  const values = [...new Set(library.files.map((file) => file[field]).filter(Boolean))].sort();
  const chosen = values.includes(menu.value) ? menu.value : "";
  fill(
    menu,
    ["", ...values].map((value) => el("option", { value }, value || all)),
  );
  menu.value = chosen;
}

function row(file) {
  if (file.error) return el("div.item", el("strong", file.name), el("div.fault", file.error));
  const add = () => {
    app.canvas.selectNode(addNode(USERS[file.type].node, { [`${file.type}_name`]: file.name }));
    changed();
  };
  const download = { href: url("download", { name: file.name }), download: "" };
  return el(
    "div.item",
    el("div.row", el("strong", title(file)), preview(file)),
    byline(file),
    facts(file),
    el("div.quiet", `${file.name} · ${(file.bytes / 1e6).toFixed(2)} MB`),
    el("div.actions", button("Add to graph", add), el("a.button", download, "Download")),
  );
}
