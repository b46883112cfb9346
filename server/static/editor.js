// Inspect and correct the marks in the viewer.
//
// A verdict goes to the selected mark. With none selected it becomes the tool, and each click then
// gives it to a mark or, on a slide, adds a follicle.

import { API, attempt, make } from "./api.js";
import { allSaved, save, undo } from "./saver.js";
import { address, changed, figure, inputPoint, look, part, pickable, redraw, select, show, shown } from "./viewer.js";
import "./keys.js";

const HINTS = {
  exclude: "Click the section to exclude.",
  include: "Click the section to count again.",
  merge: "Click one piece of the section, and then the other.",
  split: "Click two points on the line to cut along.",
  complete: "Click a section in which every follicle is now marked rightly.",
};
let [tool, points] = [null, []];

function take(button) {
  [tool, points] = [button === tool ? null : button, []];
  for (const each of figure.querySelectorAll(".tools [aria-pressed]")) each.ariaPressed = each === tool;
  const adds = Number(tool?.dataset.size) ? ", or on the tissue to add one" : "";
  part(".hint").textContent = !tool ? "" : (HINTS[tool.dataset.section] ?? `Click on a mark to call it “${tool.title}”${adds}. Escape ends that.`);
}

function judge(mark, button) {
  const { label, colour, text } = mark;
  const [x, y, frame] = mark.about.at ?? [mark.x, mark.y, null];
  const set = (values) => {
    Object.assign(mark, values);
    changed();
    if (shown.selected === mark) select(mark);
  };
  set({ label: button.value === "none" ? "removed" : button.value, colour: button.dataset.colour, text: button.title });
  save(shown.job, { input_id: shown.input, x, y, frame, size: mark.about.size, value: button.value }, () => {
    if (!label) shown.marks = shown.marks.filter((each) => each !== mark);
    set({ label, colour, text });
  });
}

function add([x, y]) {
  const size = Number(tool.dataset.size) / shown.view.mpp;
  shown.marks.push({ x, y, radius: size / 2, path: [], about: { size } });
  judge(shown.marks.at(-1), tool);
}

// The server works out what these do to the marks.
function change(review) {
  const reload = () => attempt(figure, () => allSaved().then(() => show(shown.job, shown.input)));
  save(shown.job, { input_id: shown.input, ...review }, () => setTimeout(reload));
  reload();
}

function holds({ path }, [x, y]) {
  const outline = new Path2D(`M${path.join("L")}Z`);
  return document.createElement("canvas").getContext("2d").isPointInPath(outline, x, y);
}

function onSection(point) {
  const value = tool.dataset.section;
  if (points.push(point) < (["merge", "split"].includes(value) ? 2 : 1)) return;
  if (value !== "complete") change({ what: "section", value, path: points });
  else {
    const section = shown.marks.find((mark) => mark.tag && holds(mark, point));
    if (section) change({ what: "region", path: section.path });
  }
  take(null);
}

function step(by) {
  const marks = pickable();
  const mark = marks.at((Math.max(marks.indexOf(shown.selected), by > 0 ? -1 : 0) + by) % marks.length);
  if (!mark) return;
  select(mark);
  look(mark.x, mark.y, 14 * mark.about.size);
}

function completeView() {
  const { clientWidth: right, clientHeight: bottom } = part("canvas");
  const path = [[0, 0], [right, 0], [right, bottom], [0, bottom]].map((corner) => inputPoint(...corner));
  if (confirm("Is every follicle in this view marked rightly? Training will take the rest for other tissue.")) {
    change({ what: "region", path });
  }
}

figure.addEventListener("picked", ({ detail: { mark, point } }) => {
  if (tool?.dataset.section) onSection(point);
  else if (tool && mark) judge(mark, tool);
  else if (Number(tool?.dataset.size)) add(point);
  else select(mark);
});
figure.addEventListener("click", ({ target }) => {
  const button = target.closest(".tools button");
  if (button?.value && shown.selected) judge(shown.selected, button);
  else if (button?.value || button?.dataset.section) take(button);
  else if (button?.name === "undo") undo();
  else if (button?.name === "view") completeView();
  else if (button?.dataset.step) step(Number(button.dataset.step));
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || !shown.view) return;
  take(null);
  select(null);
});

function inspect() {
  const [panel, mark] = [part(".inspector"), shown.selected];
  panel.hidden = !mark;
  if (!mark) return redraw();
  const { crop } = mark.about;
  const queries = !crop ? [] : crop.includes("heat=") ? [crop, `${crop}&explained=true`] : [crop];
  const images = queries.map((query, n) => make("img", { src: `${API}/${address()}/crop?${query}`, alt: n ? "What drove the decision" : "The crop" }));
  panel.replaceChildren(...images, make("p", { textContent: mark.text }));
}
for (const event of ["selected", "shown"]) figure.addEventListener(event, inspect);

let asked = 0;
document.addEventListener("saved", async () => {
  const [figures, turn] = [document.querySelector("#figures"), ++asked];
  const answer = figures && (await fetch(figures.dataset.source).catch(() => null));
  const html = answer?.ok && (await answer.text());
  if (html && turn === asked) figures.innerHTML = html;
});
