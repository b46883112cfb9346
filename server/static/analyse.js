// The form that starts an analysis: its fields and the ticked files follow the chosen kind.

import { attempt, call } from "./api.js";

function prepare() {
  const form = document.querySelector("#analyse");
  if (!form) return;
  const files = [...document.querySelectorAll("input[name=file]")];

  function choose() {
    const kind = form.elements.kind.value;
    for (const fields of form.querySelectorAll("[data-kind]")) {
      fields.hidden = fields.disabled = fields.dataset.kind !== kind;
    }
    for (const file of files) file.checked = file.dataset.suits.split(" ").includes(kind);
  }
  form.querySelector(".kinds").addEventListener("change", choose);
  choose();

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(form);
    const { kind, ...parameters } = Object.fromEntries([...data].filter(([, text]) => text.trim()));
    for (const { name } of form.querySelectorAll("[multiple]:enabled")) parameters[name] = data.getAll(name);
    const { sample, study } = form.dataset;
    const ticked = files.filter((file) => file.checked).map((file) => ({ id: Number(file.value) }));
    const on = sample ? { sample_id: sample, files: ticked } : { study_id: study, action: event.submitter.value };
    attempt(form, async () => {
      const job = await call("POST", "jobs", { kind, parameters, ...on });
      location.assign(`/jobs/${job.id}`);
    });
  });
}

document.addEventListener("contents", prepare);
prepare();
