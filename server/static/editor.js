// Inspect and correct the marks in the viewer.
//
// A verdict button applies to the selected mark. If none is selected, the button becomes the active
// tool: each click then gives a mark that verdict or, on a slide, adds a follicle. On a slide, a
// verdict also clears the selection, so that the next button press cannot change it by accident.

import { API, attempt, make } from "./api.js";
import { watch } from "./missing.js";
import { save, undo } from "./saver.js";
import { address, changed, figure, inputPoint, isOnSlide, isSame, isShown, look, part, pickable, redraw, select, show, shown } from "./viewer.js";
import "./keys.js";

const HINTS = {
  exclude: "Click the section to exclude.",
  include: "Click the section to count again.",
  merge: "Click one piece of the section, and then the other.",
  split: "Click two points on the line to cut along.",
  complete: "Click a section in which every follicle is now marked rightly.",
};
let [tool, points, lastSelected] = [null, [], null];

const sizeOf = (button) => Number(button?.dataset.size) / shown.view?.mpp || 0;

function toggleTool(button) {
  [tool, points] = [button === tool ? null : button, []];
  for (const toggle of figure.querySelectorAll(".tools [aria-pressed]")) toggle.ariaPressed = toggle === tool;
  shown.adding = sizeOf(tool);
  hint();
  redraw();
}

function hint(warning = "") {
  const adds = Number(tool?.dataset.size) ? ", or on the tissue to add one. Click a large ring on its cross" : "";
  const use = !tool ? "" : (HINTS[tool.dataset.section] ?? `Click on a mark to call it “${tool.title}”${adds}. Escape ends that.`);
  part(".hint").textContent = `${warning} ${use}`.trim();
}

const reload = (job, input) => attempt(figure, () => show(job, input));

// How a mark looks after a verdict, until the server is asked again. The player colours tracks.
function withVerdict({ about }, { value, title, dataset }) {
  if (about.track) return { about: { ...about, excluded: value === "exclude" } };
  return { label: value === "none" ? "removed" : value, colour: dataset.colour, text: title };
}

function judge(mark, button) {
  const [{ job, input }, { label, colour, text, about }] = [shown, mark];
  const [x, y, frame] = about.at ?? [mark.x, mark.y, null];
  const set = (values) => {
    Object.assign(mark, values);
    figure.dispatchEvent(new CustomEvent("judged", { detail: mark }));
    changed();
    if (shown.selected === mark) select(mark);
  };
  if (shown.view.tile) select(null);
  set(withVerdict(mark, button));
  save(job, { input_id: input, x, y, frame, track: about.track, size: about.size, value: button.value }, () => {
    // The marks may have been loaded anew since then, or be those of another input.
    if (!isShown(job, input) || !shown.marks.includes(mark)) return reload(job, input);
    if (!label) shown.marks = shown.marks.filter((other) => other !== mark);
    if (!label && shown.selected === mark) select(null);
    set({ label, colour, text, about });
  });
  // The server knows which section a follicle belongs to, and so whether it counts.
  if (shown.marks.some((section) => section.tag && section.about.excluded)) reload(job, input);
}

function add([x, y]) {
  const size = sizeOf(tool);
  shown.marks.push({ x, y, radius: size / 2, path: [], about: { size } });
  judge(shown.marks.at(-1), tool);
}

// Save a review of a section or a region, and reload the marks, which the server recomputes.
function change(review) {
  const { job, input } = shown;
  save(job, { input_id: input, ...review }, () => reload(job, input));
  reload(job, input);
}

function contains({ path }, [x, y]) {
  const outline = new Path2D(`M${path.join("L")}Z`);
  return document.createElement("canvas").getContext("2d").isPointInPath(outline, x, y);
}

function onSection(point) {
  const value = tool.dataset.section;
  if (points.push(point) < (["merge", "split"].includes(value) ? 2 : 1)) return;
  if (value !== "complete") change({ what: "section", value, path: points });
  else {
    const section = shown.marks.find((mark) => mark.tag && contains(mark, point));
    if (section) change({ what: "region", path: section.path });
  }
  toggleTool(null);
}

function step(by) {
  const marks = pickable();
  const from = shown.selected ?? lastSelected;
  const mark = marks.at((Math.max(marks.findIndex((other) => from && isSame(other, from)), by > 0 ? -1 : 0) + by) % marks.length);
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
  const { section } = tool?.dataset ?? {};
  const needsSlide = section ? section !== "split" : shown.adding && !mark;
  if (needsSlide && !isOnSlide(point)) return hint("That is outside the slide.");
  hint();
  if (section) onSection(point);
  else if (tool && mark) judge(mark, tool);
  else if (shown.adding) add(point);
  else select(mark);
});
figure.addEventListener("click", ({ target }) => {
  const button = target.closest(".tools button");
  if (button?.value && shown.selected) judge(shown.selected, button);
  else if (button?.value || button?.dataset.section) toggleTool(button);
  else if (button?.name === "undo") undo();
  else if (button?.name === "view" && shown.view) completeView();
  else if (button?.dataset.step) step(Number(button.dataset.step));
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || !shown.view) return;
  toggleTool(null);
  select(null);
});
figure.addEventListener("selected", () => (lastSelected = shown.selected ?? lastSelected));
figure.addEventListener("closed", () => ([points, lastSelected, shown.adding] = [[], null, sizeOf(tool)]));

function inspect() {
  const [panel, mark] = [part(".inspector"), shown.selected];
  panel.hidden = !mark;
  if (!mark) return redraw();
  const { x, y, about: { size, views = [] } } = mark;
  const queries = views.map((view) => new URLSearchParams({ x, y, size, view }));
  const images = queries.map((query, n) => make("img", { src: `${API}/${address()}/crop?${query}`, alt: n ? "What drove the decision" : "The crop" }));
  panel.replaceChildren(...images.map(watch), make("p", { textContent: mark.text }));
}
for (const event of ["selected", "shown", "closed"]) figure.addEventListener(event, inspect);

let asked = 0;
document.addEventListener("saved", async () => {
  const [figures, turn] = [document.querySelector("#figures"), ++asked];
  const answer = figures && (await fetch(figures.dataset.source).catch(() => null));
  const html = answer?.ok && (await answer.text());
  if (html && turn === asked) figures.innerHTML = html;
});
