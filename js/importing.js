// Brings dropped files in: erasers and sieves to the library, and concept lists to a Fit node.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { ask, attempt, counted, el, select, toast } from "./dom.js";
import { reload, request } from "./server.js";

const LARGEST_PIECE = 8 * 2 ** 20;
const SMALLEST_PIECE = 2 ** 16;
const LARGEST_LIST = 16e6;

export const isList = (file) => /\.(txt|csv|tsv|json|ya?ml|md|xlsx?|ods|docx?|rtf)$/i.test(file.name);

/** Resolves to the name and type of each file that got in. One that fails does not stop the rest. */
export async function importFiles(files, onProgress = () => {}) {
  const added = [];
  for (const file of files) {
    const result = await attempt(() => upload(file, (share) => onProgress(file.name, share)));
    if (result) added.push(result);
  }
  onProgress(null);
  await reload();
  if (added.length) {
    const what = added.length > 1 ? counted(added.length, "file") : added[0].name;
    toast("success", "In the library", what);
  }
  return added;
}

async function upload(file, onProgress) {
  const { ticket } = await request("upload", { name: file.name, size: file.size }, "");
  for (let offset = 0, piece = LARGEST_PIECE; offset < file.size;) {
    onProgress(offset / file.size);
    try {
      await request("upload/piece", { ticket, offset }, file.slice(offset, offset + piece));
      offset += piece;
    } catch (error) {
      // The host or a proxy has a lower limit.
      if (error.status !== 413 || piece <= SMALLEST_PIECE) throw error;
      piece /= 4;
    }
  }
  try {
    return await request("upload/finish", { ticket }, "");
  } catch (error) {
    if (!error.reply?.families) throw error;
    const result = await askAboutGloce(file, ticket, error.reply);
    if (!result) await request("upload/cancel", { ticket }, "");
    return result;
  }
}

function askAboutGloce(file, ticket, { kinds, families }) {
  const concept = el("input.field", { required: true, placeholder: "What it erases" });
  const choose = (label, options) =>
    Object.assign(select(label, [["", "Choose"], ...options]), { required: true });
  const kind = choose(
    "Kind",
    kinds.map((name) => [name, name]),
  );
  const family = choose("Model family", Object.entries(families));
  const negative = el("input", { type: "checkbox" });
  return ask(
    `Import ${file.name}`,
    "The GLoCE authors' files do not say what they erase, or for which model. The kind sets " +
      "eta and the first step, as in their paper.",
    {
      Concept: concept,
      Kind: kind,
      "Model family": family,
      "Edit the negative prompt too, as they do": negative,
    },
    () => {
      const answers = { concept: concept.value, kind: kind.value, family: family.value };
      return request("upload/finish", { ticket, ...answers, edit_negative: negative.checked }, "");
    },
  );
}

/** Resolves to the lists as they were understood, or to null if the user gives up. */
export async function readLists(files) {
  const all = { concepts: [], keep: [], notes: [] };
  for (const file of files) {
    const list = await readList(file);
    if (!list) return null;
    const summary = `${counted(list.concepts.length, "concept")} from ${file.name}`;
    toast(list.notes.length ? "info" : "success", summary, list.notes.join("\n"));
    for (const part of ["concepts", "keep", "notes"]) all[part].push(...list[part]);
    all.column = list.column;
  }
  return all;
}

/** Puts a list in ComfyUI's input folder, in place of any earlier one, and resolves to its name. */
export async function sendList(file) {
  const body = new FormData();
  body.append("image", file);
  body.append("overwrite", "true");
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) throw new Error(`ComfyUI refused ${file.name}: ${response.statusText}.`);
  await app.refreshComboInNodes();
  return (await response.json()).name;
}

async function readList(file) {
  const read = async (column) => ({
    ...(await request("list", { name: file.name, column }, file.slice(0, LARGEST_LIST + 1))),
    column,
  });
  try {
    return await read("");
  } catch (error) {
    if (!error.reply?.columns) throw error;
    const column = select(
      "Column",
      error.reply.columns.map((name) => [name, name]),
    );
    return ask(`Import ${file.name}`, error.message, { Column: column }, () => read(column.value));
  }
}
