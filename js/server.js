// The pack's routes, and the editor's copy of the library's listing.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const path = (route, query) => `/concept_eraser/${route}?${new URLSearchParams(query)}`;

export const url = (route, query) => api.apiURL(path(route, query));

/** With a body it is a POST. A refusal is thrown, with the server's reply as its `reply`. */
export async function request(route, query = {}, body = undefined) {
  const options = body === undefined ? {} : { method: "POST", body };
  const response = await api.fetchApi(path(route, query), options);
  const reply = await response.json().catch(() => ({}));
  if (response.ok) return reply;
  const message = reply.error ?? `ComfyUI answered ${response.status} ${response.statusText}.`;
  throw Object.assign(new Error(message), { reply, status: response.status });
}

/** Puts any file in ComfyUI's input folder, through the editor's own route. */
export async function sendToInput(file, fields) {
  const body = new FormData();
  for (const field of Object.entries({ image: file, ...fields })) body.append(...field);
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) throw new Error(`ComfyUI refused ${file.name}: ${response.statusText}.`);
  return response.json();
}

export const library = { files: [], folder: "", watchers: new Set() };

let known = null;
let queue = Promise.resolve();

/** Reads the listing, and if it has changed, refreshes every list that shows it. */
export function reload() {
  queue = queue
    .catch(() => {})
    .then(async () => {
      const { files, folder } = await request("library");
      const now = {
        names: JSON.stringify(files.map((file) => [file.name, file.type])),
        whole: JSON.stringify(files),
      };
      const before = known;
      [known, library.files, library.folder] = [now, files, folder];
      if (before && before.names !== now.names) await app.refreshComboInNodes();
      if (before?.whole !== now.whole) library.watchers.forEach((watcher) => watcher());
    });
  return queue;
}
