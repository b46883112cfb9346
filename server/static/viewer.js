// A result drawn on its image. Marks are in the input's pixels, where whole numbers are centres.

import { API, attempt, call } from "./api.js";

const figure = document.querySelector("#viewer");
const part = (selector) => figure.querySelector(selector);
const [canvas, tip, scale] = ["canvas", ".tip", ".scale"].map(part);
const viewer = OpenSeadragon({
  element: part(".image"),
  drawer: "canvas",
  showNavigationControl: false,
  maxZoomPixelRatio: 6,
  animationTime: 0.35,
  zoomPerScroll: 1.35,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
});
const hidden = new Set();
let [marks, origin, mpp, wanted] = [[], { x: 0, y: 0 }, null, null];

async function show(button) {
  wanted = button;
  const input = `jobs/${figure.dataset.job}/inputs/${button.dataset.input}`;
  const { view, marks: found } = await call("GET", `${input}/marks`);
  if (wanted !== button) return;
  viewer.close();
  [marks, origin, mpp] = [found, view, view.mpp];
  const tileSource = view.tile ? tiles(input, view) : { type: "image", url: `${API}/${input}/picture` };
  viewer.open({ tileSource });
  part("figcaption strong").textContent = `${button.title}.`;
  for (const each of part(".strip").children) each.ariaPressed = each === button;
  fillLegend();
}

function tiles(input, { width, height, tile }) {
  const maxLevel = Math.max(Math.ceil(Math.log2(Math.max(width, height) / tile)), 0);
  const getTileUrl = (level, x, y) => `${API}/${input}/tiles/${maxLevel - level}/${x}/${y}`;
  return { width, height, tileSize: tile, minLevel: 0, maxLevel, getTileUrl };
}

function fillLegend() {
  const colours = new Map(marks.map(({ label, colour }) => [label, colour]).sort());
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const entries = [...colours].map(([label, colour]) => {
    const box = make("input", { type: "checkbox", checked: !hidden.has(label) });
    box.onchange = () => {
      hidden[box.checked ? "delete" : "add"](label);
      draw();
    };
    const swatch = make("span", { className: "swatch" });
    swatch.style.background = colour;
    const entry = make("label", { className: "check" });
    entry.append(box, swatch, `${label} (${marks.filter((mark) => mark.label === label).length})`);
    return entry;
  });
  part(".legend").replaceChildren(...entries);
}

// How the input's pixels map onto the screen just now.
function projection() {
  const image = viewer.world.getItemAt(0);
  if (!image) return null;
  const at = (x) => viewer.viewport.pixelFromPoint(image.imageToViewportCoordinates(x, 0, true), true);
  const [corner, zoom] = [at(0), (at(1000).x - at(0).x) / 1000 / origin.downsample];
  const place = (x, y) => [
    corner.x + (x - origin.x + 0.5) * zoom,
    corner.y + (y - origin.y + 0.5) * zoom,
  ];
  return { zoom, place };
}

function draw() {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const view = projection();
  if (!view) return;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineJoin = "round";
  const shapes = new Map();
  for (const mark of marks) {
    if (hidden.has(mark.label)) continue;
    if (!shapes.has(mark.colour)) shapes.set(mark.colour, new Path2D());
    const shape = shapes.get(mark.colour);
    mark.path.forEach((point, index) => shape[index ? "lineTo" : "moveTo"](...view.place(...point)));
    const [x, y] = view.place(mark.x, mark.y);
    const radius = Math.max(mark.radius * view.zoom, 2.5);
    if (mark.radius && x > -radius && y > -radius && x < width + radius && y < height + radius) {
      shape.moveTo(x + radius, y);
      shape.arc(x, y, radius, 0, 2 * Math.PI);
    }
  }
  for (const [colour, shape] of shapes) {
    for ([pen.strokeStyle, pen.lineWidth] of [["#000a", 4], [colour, 2.4]]) pen.stroke(shape);
  }
  Object.assign(pen, { font: "600 13px system-ui", textAlign: "center", strokeStyle: "#fff", lineWidth: 4 });
  for (const { tag, label, x, y } of marks) {
    if (!tag || hidden.has(label)) continue;
    const [left, top] = view.place(x, y);
    for (const paint of ["strokeText", "fillText"]) pen[paint](tag, left, top < 0 ? top : Math.max(top - 6, 14));
  }
  scale.hidden = !mpp;
  if (mpp) drawScale(mpp / view.zoom);
  figure.dataset.drawn = marks.length;
}

function drawScale(umPerPixel) {
  const decade = 10 ** Math.floor(Math.log10(150 * umPerPixel));
  const um = [5, 2, 1].find((step) => step * decade <= 150 * umPerPixel) * decade;
  scale.style.width = `${um / umPerPixel}px`;
  scale.textContent = um >= 1000 ? `${um / 1000} mm` : `${Number(um.toPrecision(1))} µm`;
}

function point(event) {
  const [view, box] = [projection(), canvas.getBoundingClientRect()];
  const [left, top] = [event.clientX - box.left, event.clientY - box.top];
  let [nearest, least] = [null, Infinity];
  for (const mark of view ? marks : []) {
    const [x, y] = view.place(mark.x, mark.y);
    const distance = Math.hypot(x - left, y - top);
    const isNear = distance < Math.min(least, Math.max(mark.radius * view.zoom, 8));
    if (isNear && !hidden.has(mark.label)) [nearest, least] = [mark, distance];
  }
  tip.hidden = !nearest;
  tip.textContent = nearest?.text;
}

for (const event of ["update-viewport", "open", "close"]) viewer.addHandler(event, draw);
viewer.addHandler("open-failed", () => {
  attempt(figure, () => Promise.reject(new Error("The image could not be loaded. Reload the page.")));
});
part(".stage").addEventListener("pointermove", point);
part(".stage").addEventListener("pointerleave", () => (tip.hidden = true));
figure.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.input) attempt(figure, () => show(button));
  else if (button?.dataset.zoom === "0") viewer.viewport.goHome();
  else if (button) viewer.viewport.zoomBy(Number(button.dataset.zoom)).applyConstraints();
});
attempt(figure, () => show(part(".strip button")));
