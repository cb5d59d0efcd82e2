// What the panel does with some of the library's files.

import { abridged, ask, counted, el, toast } from "./dom.js";
import { changed, everyGraph, isOurs, setValues, widget } from "./graph.js";
import { library, reload, request } from "./server.js";

const SUFFIX = /\.safetensors$/i;

export const folderOf = (name) => name.slice(0, name.lastIndexOf("/") + 1);

async function post(route, names, query = {}) {
  const reply = await request(route, query, JSON.stringify({ names }));
  await reload();
  return reply;
}

/** Resolves to the ticket that `restore` takes. */
export const remove = async (names) => (await post("remove", names)).ticket;

export async function restore(ticket) {
  const { names } = await post("restore", [], { ticket });
  toast("success", "Put back", abridged(names));
}

export function askForName(name) {
  const field = el("input.field", { required: true, value: name.replace(SUFFIX, "") });
  const text = "What it erases stays the same. A / makes a folder.";
  return ask(
    "Rename",
    text,
    { "File name": field },
    () => rename({ [name]: field.value }),
    "Rename",
  );
}

export function askForFolder(names) {
  const folders = [...new Set(library.files.map((file) => folderOf(file.name)))].filter(Boolean);
  const known = el(
    "datalist",
    { id: "ce-folders" },
    folders.map((value) => el("option", { value })),
  );
  const field = el("input.field", { placeholder: "Blank for no folder" });
  field.setAttribute("list", known.id);
  const moved = (name) =>
    `${field.value.trim()}/${name.slice(folderOf(name).length)}`.replace(/^\/+/, "");
  return ask(
    `Move ${counted(names.length, "file")}`,
    "Type a new folder, or pick one. You can apply a whole folder at once.",
    { Folder: [field, known] },
    () => rename(Object.fromEntries(names.map((name) => [name, moved(name)]))),
    "Move",
  );
}

export function askForBundle(names) {
  const [title, author, licence] = [true, false, false].map((required) =>
    el("input.field", { required }),
  );
  async function save() {
    const words = { title: title.value, author: author.value, licence: licence.value };
    const reply = await post("bundle", names, words);
    toast(
      reply.notes.length ? "warn" : "success",
      "Saved",
      [...reply.names, ...reply.notes].join("\n"),
    );
    return true;
  }
  const text = "They become one file to pass on. The files themselves stay.";
  return ask(
    `Bundle ${counted(names.length, "file")}`,
    text,
    { Title: title, Author: author, Licence: licence },
    save,
    "Bundle",
  );
}

/** The open workflow's nodes follow. */
async function rename(wanted) {
  const { names } = await post("rename", wanted);
  const now = (name) => (Object.hasOwn(names, name.trim()) ? names[name.trim()] : name.trim());
  const nodes = everyGraph().flatMap((graph) => graph.nodes);
  for (const node of nodes.filter((each) => isOurs(each.type))) {
    for (const input of ["eraser_name", "sieve_name", "more_files"]) {
      const before = widget(node, input)?.value?.split("|") ?? [];
      if (before.some((name) => now(name) !== name.trim()))
        setValues(node, { [input]: before.map(now).join(" | ") });
    }
  }
  changed();
  return true;
}
