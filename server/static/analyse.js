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
    const { kind, ...typed } = Object.fromEntries(new FormData(form));
    attempt(form, async () => {
      const job = await call("POST", "jobs", {
        sample_id: Number(form.dataset.sample),
        kind,
        parameters: Object.fromEntries(Object.entries(typed).filter(([, text]) => text.trim())),
        files: files.filter((file) => file.checked).map((file) => ({ id: Number(file.value) })),
      });
      location.assign(`/jobs/${job.id}`);
    });
  });
}

document.addEventListener("contents", prepare);
prepare();
