// The forms that hold an analysis's settings. Their fields and the ticked files follow the chosen kind.

import { attempt, call, navigateAfter } from "./api.js";

function prepare(form) {
  const files = [...document.querySelectorAll("input[name=file]")];

  function choose() {
    const kind = form.querySelector("[name=kind]:checked").value;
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
      // A profile never overrides the scale or frame rate that a file states.
      for (const box of form.querySelectorAll(`[name=override_${name}]`)) box.checked = false;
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
    for (const box of form.querySelectorAll(".override:enabled")) parameters[box.name] = box.checked;
    if ("fixedKind" in form.dataset) delete body.kind;
    if ((files.length || !body.kind) && (parameters.control?.length || !parameters.model)) parameters.model = null;
    if (files.length) {
      body.files = files.filter((file) => file.checked).map((file) => ({ id: file.value }));
      body.declined = files.filter((file) => !file.checked).map((file) => file.value);
    }
    attempt(form, async () => navigateAfter(form, await call(...form.dataset.send.split(" "), { ...body, parameters })));
  });
}

const prepareAll = () => document.querySelectorAll("form[data-send]").forEach(prepare);
document.addEventListener("contents", prepareAll);
prepareAll();
