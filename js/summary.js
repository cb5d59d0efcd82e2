// What the library panel and the cards both say about a file.

import { counted, el } from "./dom.js";
import { url } from "./server.js";

const VERDICTS = {
  erased: "Its maker says that the check found it gone, and the rest intact.",
  weak: "The check still found it in some pictures.",
  spills: "The check found other things damaged.",
  unknown: "The model that it was fitted on drew nothing of its own for the name.",
  unchecked: "No check was run.",
  mixed: "Its concepts have different verdicts.",
};

const spelled = (value, field) => (value === "mixed" ? `mixed ${field}s` : value);

export function verdictBadge(verdict) {
  const known = Object.hasOwn(VERDICTS, verdict);
  return el(
    `span.badge${known ? `.${verdict}` : ""}`,
    { title: known ? VERDICTS[verdict] : "" },
    spelled(verdict, "verdict"),
  );
}

export function title(file) {
  return file.title.replace(/^(Eraser|Sieve): /, "") || file.name;
}

export function facts(file) {
  const what = file.count > 1 ? `bundle of ${counted(file.count)}` : file.type;
  const [kind, method] = ["kind", "method"].map((field) => spelled(file[field], field));
  const words = [file.family_title, what, kind, method].filter(Boolean);
  return el(
    "div.badges",
    verdictBadge(file.verdict),
    words.map((word) => el("span.badge", word)),
  );
}

export function byline(file) {
  const line = [file.author && `by ${file.author}`, file.licence].filter(Boolean).join(" · ");
  return line && el("div.quiet", line);
}

export function preview(file) {
  const src = url("preview", { name: file.name, changed: file.changed });
  return (
    file.preview && el("img.preview", { loading: "lazy", draggable: false, alt: "Preview", src })
  );
}
