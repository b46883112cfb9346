// Draws a result on its image. Marks are in the input's pixels; whole numbers are pixel centres.

import { API, attempt, call, make } from "./api.js";
import { watch, whyMissing } from "./missing.js";
import { afterSaving } from "./saver.js";

export const figure = document.querySelector("#viewer");
export const part = (selector) => figure.querySelector(selector);
const [canvas, tip, scale, absent] = ["canvas", ".tip", ".scale", ".absent"].map(part);
export const viewer = OpenSeadragon({
  element: part(".image"),
  drawer: "canvas",
  showNavigationControl: false,
  maxZoomPixelRatio: 6,
  animationTime: 0.35,
  zoomPerScroll: 1.35,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: false },
});

// `lines` are drawn over the marks: each has a path, a colour and perhaps dashes.
// `adding` is the diameter of the follicle that a click would add, or 0.
export const shown = { job: null, input: null, view: null, marks: [], lines: [], selected: null, opacity: 1, adding: 0 };
export const address = () => `jobs/${shown.job}/inputs/${shown.input}`;
const hidden = new Set();
const emit = (name, detail) => figure.dispatchEvent(new CustomEvent(name, { detail }));
let [latestRequest, opening, isQueued] = [null, null, false];

// Load an input's marks from the server and show them. Resolves to whether that succeeded.
export async function show(job, input) {
  const request = (latestRequest = afterSaving(() => call("GET", `jobs/${job}/inputs/${input}/marks`)));
  const { view, marks, failure } = await request.catch((error) => ({ failure: error }));
  if (latestRequest !== request) return false;
  const isNew = !isShown(job, input);
  if (failure && !isNew) throw failure;
  highlightThumbnail(input);
  if (failure) return showInstead(failure.message);
  const { selected: before, lines } = isNew ? { lines: [] } : shown;
  const selected = marks.find((mark) => before && isSame(mark, before)) ?? null;
  Object.assign(shown, { job, input: Number(input), view, marks, lines, selected });
  if (isNew) opening = open();
  if (!(await opening) || latestRequest !== request) return false;
  changed();
  emit("shown");
  return true;
}

export const isShown = (job, input) => `${job} ${input}` === `${shown.job} ${shown.input}`;
export const isSame = (one, other) => (one.about.track ? one.about.track === other.about.track : one.x === other.x && one.y === other.y);

function highlightThumbnail(input) {
  for (const button of figure.querySelectorAll(".strip button")) {
    button.ariaPressed = button.dataset.input === String(input);
    if (button.ariaPressed === "true") part("figcaption strong").textContent = `${button.title}.`;
  }
}

function close() {
  viewer.close();
  tip.hidden = true;
  emit("closed");
}

function open() {
  const { view } = shown;
  close();
  absent.hidden = true;
  return new Promise((resolve) => {
    const url = `${API}/${address()}/picture`;
    const error = () => explain(url, "The image could not be loaded. Reload the page.").then(() => resolve(false));
    viewer.open({ tileSource: view.tile ? tiles(view) : { type: "image", url }, success: () => resolve(true), error });
  });
}

// Put a sentence in the place of the picture.
function showInstead(message) {
  Object.assign(shown, { job: null, input: null, view: null, marks: [], lines: [], selected: null });
  close();
  changed();
  [absent.textContent, absent.hidden, scale.hidden] = [message, false, true];
  return false;
}

// Tell the user why this image or tile did not load.
export async function explain(url, otherwise) {
  const { job, input } = shown;
  const { message, isLasting } = await whyMissing(url, otherwise);
  if (!isShown(job, input)) return;
  if (isLasting || !viewer.world.getItemCount()) showInstead(message);
  else attempt(figure, () => Promise.reject(new Error(message)));
}

function tiles({ width, height, tile }) {
  const [maxLevel, from] = [Math.max(Math.ceil(Math.log2(Math.max(width, height) / tile)), 0), address()];
  const getTileUrl = (level, x, y) => `${API}/${from}/tiles/${maxLevel - level}/${x}/${y}`;
  return { width, height, tileSize: tile, minLevel: 0, maxLevel, getTileUrl };
}

// Rebuild the legend and redraw. Call this after changing the marks.
export function changed() {
  const kinds = new Map();
  for (const { label, colour } of shown.marks) kinds.set(label, { colour, count: (kinds.get(label)?.count ?? 0) + 1 });
  const entries = [...kinds].sort().map(([label, { colour, count }]) => {
    const box = make("input", { type: "checkbox", checked: !hidden.has(label) });
    box.onchange = () => {
      hidden[box.checked ? "delete" : "add"](label);
      redraw();
    };
    const [swatch, entry] = [make("span", { className: "swatch" }), make("label", { className: "check" })];
    swatch.style.background = colour;
    entry.append(box, swatch, `${label} (${count.toLocaleString()})`);
    return entry;
  });
  part(".legend").replaceChildren(...entries);
  redraw();
}

export function redraw() {
  if (!isQueued) requestAnimationFrame(draw);
  isQueued = true;
}

// How the input's pixels map onto the screen just now: left + x * zoom, and top + y * zoom.
function projection() {
  const [image, { view }] = [viewer.world.getItemAt(0), shown];
  if (!image || !view) return null;
  const at = (x) => viewer.viewport.pixelFromPointNoRotate(image.imageToViewportCoordinates(x, 0, true), true);
  const [corner, zoom] = [at(0), (at(1000).x - at(0).x) / 1000 / view.downsample];
  return { zoom, left: corner.x + (0.5 - view.x) * zoom, top: corner.y + (0.5 - view.y) * zoom };
}

export function inputPoint(across, down) {
  const { zoom, left, top } = projection();
  return [(across - left) / zoom, (down - top) / zoom].map((value) => Math.round(value * 10) / 10);
}

export function isOnSlide([x, y]) {
  const [across, down] = [x + 0.5 - shown.view.x, y + 0.5 - shown.view.y];
  return across >= 0 && down >= 0 && across <= shown.view.width && down <= shown.view.height;
}

export function look(x, y, side) {
  const { view } = shown;
  const box = [x - side / 2 - view.x, y - side / 2 - view.y, side, side].map((value) => value / view.downsample);
  viewer.viewport.fitBounds(viewer.world.getItemAt(0).imageToViewportRectangle(...box), true);
}

function draw() {
  isQueued = false;
  const { clientWidth: width, clientHeight: height } = canvas;
  const size = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const [pen, view] = [canvas.getContext("2d"), projection()];
  pen.reset();
  if (!view) return;
  const { zoom, left, top } = view;
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { lineJoin: "round", globalAlpha: shown.opacity });
  const trace = (shape, path) => path.forEach(([x, y], index) => shape[index ? "lineTo" : "moveTo"](left + x * zoom, top + y * zoom));
  const stroke = (shape, colour, weight = 2.2) => {
    for ([pen.strokeStyle, pen.lineWidth] of [["#000a", weight + 1.6], [colour, weight]]) pen.stroke(shape);
  };

  // Marks too small to be rings become dots, one for each few pixels of the screen.
  const [shapes, across] = [new Map(), (width >> 2) + 1];
  const dotted = new Uint8Array(across * ((height >> 2) + 1));
  for (const mark of shown.marks) {
    if (hidden.has(mark.label)) continue;
    if (!shapes.has(mark.colour)) shapes.set(mark.colour, { lines: new Path2D(), dots: [] });
    const { lines, dots } = shapes.get(mark.colour);
    if (mark.path.length) trace(lines, mark.path);
    const [x, y, radius] = [left + mark.x * zoom, top + mark.y * zoom, mark.radius * zoom];
    if (!radius || x < -radius || y < -radius || x > width + radius || y > height + radius) continue;
    if (radius >= 5) {
      lines.moveTo(x + radius, y);
      lines.arc(x, y, radius, 0, 2 * Math.PI);
      if (canAddInside(mark)) lines.addPath(new Path2D(`M${x - 4} ${y}h8m-4 -4v8`));
    } else if (!dotted[(y >> 2) * across + (x >> 2)]) {
      dotted[(y >> 2) * across + (x >> 2)] = 1;
      dots.push(x, y);
    }
  }
  for (const [colour, { lines, dots }] of shapes) {
    stroke(lines, colour);
    for (const [fill, side] of dots.length < 6000 ? [["#000", 5], [colour, 3]] : [[colour, 3]]) {
      pen.fillStyle = fill;
      for (let n = 0; n < dots.length; n += 2) pen.fillRect((dots[n] - side / 2) | 0, (dots[n + 1] - side / 2) | 0, side, side);
    }
  }
  pen.globalAlpha = 1;
  const { selected } = shown;
  const box = selected ? [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]] : [];
  const reach = Math.max(selected?.about.size * 0.7, 9 / zoom);
  const around = { path: box.map(([x, y]) => [selected.x + x * reach, selected.y + y * reach]), colour: "#fff" };
  for (const { path, colour, dashes } of [...shown.lines, around]) {
    const shape = new Path2D();
    trace(shape, path);
    pen.setLineDash(dashes ?? []);
    stroke(shape, colour, 2);
  }
  pen.setLineDash([]);
  Object.assign(pen, { font: "600 13px system-ui", textAlign: "center", strokeStyle: "#fff", fillStyle: "#000", lineWidth: 4 });
  for (const { tag, label, x, y } of shown.marks) {
    if (!tag || hidden.has(label)) continue;
    const down = top + y * zoom;
    for (const paint of ["strokeText", "fillText"]) pen[paint](tag, left + x * zoom, down < 0 ? down : Math.max(down - 6, 14));
  }
  scale.hidden = !shown.view.mpp;
  if (shown.view.mpp) drawScale(shown.view.mpp / zoom);
  figure.dataset.drawn = shown.marks.length;
}

function drawScale(umPerPixel) {
  const decade = 10 ** Math.floor(Math.log10(150 * umPerPixel));
  const um = [5, 2, 1].find((step) => step * decade <= 150 * umPerPixel) * decade;
  scale.style.width = `${um / umPerPixel}px`;
  scale.textContent = um >= 1000 ? `${um / 1000} mm` : `${Number(um.toPrecision(1))} µm`;
}

export const pickable = () => shown.marks.filter((mark) => mark.about.size && !hidden.has(mark.label));

// A click inside a ring over twice as wide as the new follicle adds one. Only its centre selects that ring.
const canAddInside = (mark) => shown.adding > 0 && mark.about.size > 2 * shown.adding;

function distanceToPath(path, x, y) {
  return path.reduce((least, [fromX, fromY], index) => {
    const [toX, toY] = path[index + 1] ?? path[index];
    const [dx, dy] = [toX - fromX, toY - fromY];
    const along = Math.min(Math.max(((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1), 0), 1);
    return Math.min(least, Math.hypot(fromX + along * dx - x, fromY + along * dy - y));
  }, Infinity);
}

// The mark under a point of the screen. A track can also be picked by its path.
function markAt(across, down) {
  const view = projection();
  if (!view) return null;
  const [x, y, slack] = [(across - view.left) / view.zoom, (down - view.top) / view.zoom, 6 / view.zoom];
  let [nearest, least] = [null, Infinity];
  for (const mark of pickable()) {
    const reach = canAddInside(mark) ? shown.adding / 2 : Math.max(mark.about.size / 2, mark.radius);
    let distance = Math.hypot(mark.x - x, mark.y - y);
    if (distance > Math.max(reach, slack)) distance = Infinity;
    if (mark.about.track) {
      const gap = distanceToPath(mark.path, x, y);
      // Of tracks that start at one point, the one whose path is nearest wins.
      distance = Math.min(distance, gap < slack ? gap + mark.radius : Infinity) + gap / 1000;
    }
    if (distance < least) [nearest, least] = [mark, distance];
  }
  return nearest;
}

export function select(mark) {
  shown.selected = mark;
  redraw();
  emit("selected");
}

const pick = (across, down) => emit("picked", { mark: markAt(across, down), point: inputPoint(across, down) });

for (const event of ["update-viewport", "close"]) viewer.addHandler(event, draw);
let isExplaining = false; // many tiles fail together, for one reason
viewer.addHandler("tile-load-failed", async ({ tile, tiledImage }) => {
  if (isExplaining || tiledImage !== viewer.world.getItemAt(0)) return;
  isExplaining = true;
  await explain(tile.getUrl(), "A part of the image could not be loaded. Reload the page.");
  isExplaining = false;
});
viewer.addHandler("canvas-click", ({ quick, position }) => quick && projection() && pick(position.x, position.y));
viewer.addHandler("canvas-key", (event) => {
  const { key } = event.originalEvent;
  event.preventDefaultAction = !/^(Arrow|[-+=])/.test(key); // its letters would turn or flip the image
  if (key === "Enter" && projection()) pick(canvas.clientWidth / 2, canvas.clientHeight / 2);
});
part(".stage").addEventListener("pointermove", (event) => {
  const box = canvas.getBoundingClientRect();
  const mark = event.buttons ? null : markAt(event.clientX - box.left, event.clientY - box.top);
  [tip.hidden, tip.textContent] = [!mark, mark?.text];
});
part(".stage").addEventListener("pointerleave", () => (tip.hidden = true));
figure.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.input) attempt(figure, () => show(figure.dataset.job, button.dataset.input));
  else if (button?.dataset.zoom === "0") viewer.viewport.goHome();
  else if (button?.dataset.zoom) viewer.viewport.zoomBy(Number(button.dataset.zoom)).applyConstraints();
});
part(".opacity")?.addEventListener("input", ({ target }) => {
  shown.opacity = target.valueAsNumber;
  redraw();
});
figure.querySelectorAll(".strip img").forEach(watch);
part(".strip button")?.click();
