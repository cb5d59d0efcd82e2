// Gate Heatmap's explorer: the gates of any step, layer, concept and frame, over the picture.

import { api } from "../../scripts/api.js";
import { attempt, el, fill, select } from "./dom.js";
import { addPanel, after, growToFit } from "./graph.js";

const ALL = -1;
const CHANNEL_STEP = 32;
const LONGEST_SIDE = 768;

export function addExplorer(node) {
  const root = el("div.root.box.explorer", el("div.quiet", "Run it to explore the gates here."));
  addPanel(node, "explorer", root, 380);
  growToFit(node, 340);
  after(node, "onConfigure", () => queueMicrotask(() => growToFit(node)));
  // The stock preview would show the overlay a second time, in half of the space.
  node.hideOutputImages = true;
  node.onDrawBackground = () => {};
  after(
    node,
    "onExecuted",
    (output) => output?.heat && attempt(() => explore(root, output.heat[0])),
  );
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
  if (frames.length) step.style.width = frame.style.width = "80%";
  const [canvas, caption] = [el("canvas"), el("div.caption", { role: "status" })];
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
    paint(canvas, backdrop, heat, sums, shown);
    const legend = shown.map((index) => {
      const swatch = el("span.swatch");
      swatch.style.background = `rgb(${heat.colours[index]})`;
      const share = sums[index].reduce((a, b) => a + b) / sums[index].length;
      return el("span", swatch, `${heat.concepts[index]}: ${Math.round(100 * share)}%`);
    });
    const when = steps === ALL ? "All steps" : `Step ${steps + 1}, noise ${heat.levels[steps]}`;
    const numbers = frames[frame.value];
    const which = numbers && `${numbers.includes("-") ? "Frames" : "Frame"} ${numbers}`;
    const labels = [when, which].map((text) => text && el("span.quiet", text));
    fill(caption, labels, sums ? legend : "No eraser acts here.");
  }

  await load();
  fill(
    root,
    canvas,
    frames.length ? [el("label.row", "Step", step), el("label.row", "Frame", frame)] : step,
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

/** Each concept's mean gate at each place, over the cells that are in an eraser's window. */
function average({ data, width: across }, heat, layers, steps) {
  const [width, height] = heat.cell;
  const corners = layers
    .flatMap((layer) => steps.map((step) => 4 * (layer * height * across + step * width)))
    .filter((corner) => data[corner + 2] > 127);
  if (!corners.length || !heat.concepts.length) return null;
  const sums = heat.concepts.map(() => new Float32Array(width * height));
  for (const corner of corners) {
    for (let place = 0; place < width * height; place++) {
      const at = corner + 4 * (Math.floor(place / width) * across + (place % width));
      sums[Math.round(data[at + 1] / CHANNEL_STEP)][place] += data[at] / 255 / corners.length;
    }
  }
  return sums;
}

/** As the overlay output is drawn. */
function paint(canvas, backdrop, heat, sums, shown) {
  const tint = new ImageData(...heat.cell);
  for (let place = 0; shown.length && place < tint.width * tint.height; place++) {
    const gates = shown.map((index) => sums[index][place]);
    const strongest = shown[gates.indexOf(Math.max(...gates))];
    const opacity =
      0.7 *
      Math.sqrt(
        Math.min(
          1,
          gates.reduce((a, b) => a + b),
        ),
      );
    tint.data.set([...heat.colours[strongest], 255 * opacity], 4 * place);
  }
  const small = el("canvas", { width: tint.width, height: tint.height });
  small.getContext("2d").putImageData(tint, 0, 0);

  const scale = LONGEST_SIDE / Math.max(backdrop.width, backdrop.height);
  Object.assign(canvas, { width: scale * backdrop.width, height: scale * backdrop.height });
  const [pen, whole] = [canvas.getContext("2d"), [0, 0, canvas.width, canvas.height]];
  pen.drawImage(backdrop, ...whole);
  for (const [mode, colour] of [
    ["saturation", "#000"],
    ["source-over", "#0006"],
  ]) {
    Object.assign(pen, { globalCompositeOperation: mode, fillStyle: colour }).fillRect(...whole);
  }
  pen.drawImage(small, ...whole);
}
