// Gate Heatmap's explorer: which words switched an eraser on, and how much it changed each place.

import { api } from "../../scripts/api.js";
import { attempt, el, fill, select } from "./dom.js";
import { addPanel, after, growToFit } from "./graph.js";
import { marked, tryBox } from "./marking.js";
import { watch } from "./runs.js";

const ALL = -1;
const CHANNEL_STEP = 32;
const LONGEST_SIDE = 768;
const NO_CHANGE = 1e-3;
// From dark to light, so that it reads without its hues too.
const RAMP = [
  [20, 12, 60],
  [110, 30, 130],
  [205, 65, 85],
  [250, 150, 30],
  [252, 250, 170],
];

export function addExplorer(node) {
  const [words, map] = [el("div.stack.news"), el("div.stack.map")];
  addPanel(node, "explorer", el("div.root.box.explorer", words, map, tryBox(node)), 460);
  growToFit(node, 380);
  after(node, "onConfigure", () => queueMicrotask(() => growToFit(node)));
  // The stock preview would show the overlay a second time, in half of the space.
  node.hideOutputImages = true;
  node.onDrawBackground = () => {};
  watch(node, ({ output, ended }) => {
    const [heat] = output?.heat ?? [];
    const unread = el("div.quiet", "Its words are not known, as happens with a blended prompt.");
    const own = el(
      "div.stack.map",
      el("div.quiet", ended ?? "Run it to see where the erasers act."),
    );
    fill(words, heat && (heat.prompts.length ? heat.prompts.map(marked) : unread));
    fill(map, own);
    if (heat) attempt(() => explore(own, heat));
  });
}

async function explore(root, heat) {
  const numbered = (names) => names.map((name, index) => [index, name]);
  const layer = select("Layer", [[ALL, "All layers"], ...numbered(heat.layers)], draw);
  const concept = select("Concept", [[ALL, "All concepts"], ...numbered(heat.concepts)], draw);
  const frames = heat.frames ?? [];
  const [noun, each] = frames.length ? ["Video", frames.length] : ["Picture", 1];
  const titles = Array.from({ length: heat.pictures.length / each }, (_, i) => `${noun} ${i + 1}`);
  const picture = select(noun, numbered(titles), () => attempt(load));
  const frame = el("input", { type: "range", label: "Frame", min: 0, max: each - 1 });
  Object.assign(frame, { value: 0, oninput: () => attempt(load) });
  const place = () => picture.value * each + Number(frame.value);
  const step = el("input", { type: "range", label: "Step", min: ALL, max: heat.levels.length - 1 });
  Object.assign(step, { value: ALL, oninput: draw });
  const [canvas, caption] = [el("canvas"), el("div.caption", { role: "status" })];
  const [ramp, most] = [el("span.ramp"), el("span")];
  ramp.style.background = `linear-gradient(90deg, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  const scale = el("div.row.scale", el("span", "No change"), ramp, most);
  let backdrop, cells;

  async function load() {
    const asked = place();
    const images = await Promise.all([heat.pictures[asked], heat.gates[asked]].map(loadImage));
    if (asked !== place()) return; // The slider has moved on.
    [backdrop, cells] = [images[0], pixelsOf(images[1])];
    draw();
  }

  function draw() {
    const [layers, steps, only] = [layer, step, concept].map((control) => Number(control.value));
    const sums = average(cells, heat, chosen(layers, heat.layers), chosen(steps, heat.levels));
    const shown = sums ? chosen(only, heat.concepts) : [];
    const changes = shown
      .map((index) => sums.changes[index])
      .reduce(
        (a, b) => a.map((own, at) => own + b[at]),
        new Float32Array(heat.cell[0] * heat.cell[1]),
      );
    const peak = changes.reduce((a, b) => Math.max(a, b));
    paint(canvas, backdrop, heat, changes, peak);
    scale.hidden = peak < NO_CHANGE;
    most.textContent = `${Math.round(100 * peak)}% changed`;
    const legend = shown.map((index) => {
      const share = sums.gates[index].reduce((a, b) => a + b) / sums.gates[index].length;
      return el("span", `${heat.concepts[index]}: acted on ${Math.round(100 * share)}%`);
    });
    const when = steps === ALL ? "All steps" : `Step ${steps + 1} of ${heat.levels.length}`;
    const numbers = frames[frame.value];
    const which = numbers && `${numbers.includes("-") ? "Frames" : "Frame"} ${numbers}`;
    const labels = [when, which].map((text) => text && el("span.quiet", text));
    fill(caption, labels, sums ? legend : "No eraser acts here.");
  }

  await load();
  fill(
    root,
    canvas,
    scale,
    el("label.row.slider", "Step", step),
    frames.length > 0 && el("label.row.slider", "Frame", frame),
    caption,
    el("div.filters", layer, concept, titles.length > 1 && picture),
  );
}

const chosen = (index, all) => (index === ALL ? [...all.keys()] : [index]);

async function loadImage(file) {
  const response = await api.fetchApi(`/view?${new URLSearchParams(file)}`);
  if (!response.ok) throw new Error("The heatmap's pictures have gone. Run it again.");
  return createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
}

function pixelsOf(image) {
  const pen = el("canvas", { width: image.width, height: image.height }).getContext("2d");
  pen.drawImage(image, 0, 0);
  return pen.getImageData(0, 0, image.width, image.height);
}

/** Each concept's mean gate and change at each place, over the cells that are in an eraser's window. */
function average({ data, width: across }, heat, layers, steps) {
  const [width, height] = heat.cell;
  const corners = layers
    .flatMap((layer) => steps.map((step) => 4 * (layer * height * across + step * width)))
    .filter((corner) => data[corner + 2] > 127);
  if (!corners.length || !heat.concepts.length) return null;
  const [gates, changes] = [0, 1].map(() =>
    heat.concepts.map(() => new Float32Array(width * height)),
  );
  for (const corner of corners) {
    for (let place = 0; place < width * height; place++) {
      const at = corner + 4 * (Math.floor(place / width) * across + (place % width));
      const concept = Math.round(data[at + 1] / CHANNEL_STEP);
      gates[concept][place] += (data[at + 2] - 128) / 127 / corners.length;
      changes[concept][place] += (heat.peak * (data[at] / 255) ** 2) / corners.length;
    }
  }
  return { gates, changes };
}

function colourOf(share) {
  const at = Math.min(share * (RAMP.length - 1), RAMP.length - 1.001);
  const [below, above] = RAMP.slice(Math.floor(at));
  return below.map((value, channel) => value + (at % 1) * (above[channel] - value));
}

/** Over the picture in grey. Where nothing changed, that shows plainly. */
function paint(canvas, backdrop, heat, changes, peak) {
  const tint = new ImageData(...heat.cell);
  changes.forEach((change, place) => {
    const share = change / Math.max(peak, NO_CHANGE);
    tint.data.set([...colourOf(share), 200 * Math.min(1, 4 * share)], 4 * place);
  });
  const small = el("canvas", { width: tint.width, height: tint.height });
  small.getContext("2d").putImageData(tint, 0, 0);

  const scale = LONGEST_SIDE / Math.max(backdrop.width, backdrop.height);
  Object.assign(canvas, { width: scale * backdrop.width, height: scale * backdrop.height });
  const [pen, whole] = [canvas.getContext("2d"), [0, 0, canvas.width, canvas.height]];
  pen.drawImage(backdrop, ...whole);
  Object.assign(pen, { globalCompositeOperation: "saturation", fillStyle: "#000" }).fillRect(
    ...whole,
  );
  pen.globalCompositeOperation = "source-over";
  pen.drawImage(small, ...whole);
}
