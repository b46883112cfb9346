// The second half of a guided check: one field after another, each to be searched completely.

import { attempt } from "./api.js";
import { allSaved, save } from "./saver.js";
import { figure, look, part, redraw, show, shown } from "./viewer.js";
import "./editor.js";

const fields = JSON.parse(figure.dataset.fields);
let current = 0;

async function go(index) {
  const field = fields[(current = index)];
  part(".count").textContent = `${fields.length - current} left`;
  if (!field) return allSaved().then(() => location.reload());
  const isThere = shown.input === field.input_id || (await show(field.job, field.input_id));
  if (!isThere || current !== index) return;
  const [[left, top], , [right, bottom]] = field.path;
  shown.lines = [{ path: [...field.path, field.path[0]], colour: "#fff", dashes: [8, 5] }];
  look((left + right) / 2, (top + bottom) / 2, (right - left) * 1.12);
  redraw();
  figure.dataset.field = current;
}

part("[name=done]").addEventListener("click", () => {
  const [index, field] = [current, fields[current]];
  if (!field || !shown.view || figure.dataset.field !== String(current)) return; // it is not being shown
  save(field.job, { input_id: field.input_id, what: "region", path: field.path }, () => attempt(figure, () => go(index)));
  attempt(figure, () => go(index + 1));
});
attempt(figure, () => go(0));
