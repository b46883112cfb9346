// The form that starts an analysis: its fields and the ticked files follow the chosen kind.

import { attempt, call, goOn } from "./api.js";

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
  form.querySelector(".microscope")?.addEventListener("change", ({ target }) => {
    for (const [name, value] of Object.entries(JSON.parse(target.value))) {
      for (const field of form.querySelectorAll(`[name=${name}]`)) field.value = value ?? "";
    }
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const [body, parameters] = [{}, {}];
    const isSetting = (name) => name === "species" || form.querySelector(`[data-kind]:enabled [name=${name}]`);
    for (const [name, text] of new FormData(form, event.submitter)) {
      if (text.trim()) (isSetting(name) ? parameters : body)[name] = text;
    }
    for (const { name, selectedOptions } of form.querySelectorAll("select[multiple]:enabled")) {
      parameters[name] = [...selectedOptions].map((option) => option.value);
    }
    if (files.length && (parameters.control?.length || !parameters.model)) parameters.model = null;
    if (files.length) body.files = files.filter((file) => file.checked).map((file) => ({ id: file.value }));
    attempt(form, async () => goOn(form, await call("POST", form.dataset.post, { ...body, parameters })));
  });
}

document.addEventListener("contents", prepare);
prepare();
