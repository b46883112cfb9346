// What every page does: send forms to the API, show local times, and keep progress live.

import { attempt, call } from "./api.js";

document.addEventListener("submit", (event) => {
  const form = event.target;
  const { call: request, confirm: question, then, show } = form.dataset;
  if (!request) return;
  event.preventDefault();
  if (question && !confirm(question)) return;
  attempt(form, async () => {
    const answer = await call(...request.split(" "), Object.fromEntries(new FormData(form)));
    if (then) location.assign(then + answer.id);
    else if (!show) location.reload();
    else {
      const output = form.querySelector("output");
      output.value = answer[show];
      output.parentElement.hidden = false;
    }
  });
});

for (const time of document.querySelectorAll("time")) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  time.textContent = new Date(time.dateTime).toLocaleString([], style);
}

// One request at a time, however many jobs the page shows. A restart of the server is waited out.
async function follow() {
  for (const bar of document.querySelectorAll(".status progress")) {
    const status = bar.parentElement;
    const job = await call("GET", `jobs/${status.dataset.job}`).catch(() => null);
    if (!job) continue;
    status.dataset.state = status.querySelector(".tag").textContent = job.state;
    bar.value = job.progress;
    if (job.finished_at && status.closest("[data-reload-when-done]")) return location.reload();
    if (job.finished_at) bar.remove();
  }
  if (document.querySelector(".status progress")) setTimeout(follow, document.hidden ? 5000 : 500);
}
follow();
