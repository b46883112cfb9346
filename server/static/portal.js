// What every page does: send forms to the API, show local times, and keep progress live.

import { API, attempt, call, navigateAfter } from "./api.js";

document.addEventListener("submit", (event) => {
  const form = event.target;
  const { call: request, confirm: question, show } = form.dataset;
  if (!request) return;
  event.preventDefault();
  if (question && !confirm(question)) return;
  attempt(form, async () => {
    const answer = await callHeedingWarning(...request.split(" "), Object.fromEntries(new FormData(form)));
    if (!answer) return;
    if (!show) navigateAfter(form, answer);
    else {
      const output = form.querySelector("output");
      output.value = answer[show];
      output.parentElement.hidden = false;
    }
  });
});

// The server may answer with a warning. The call is then repeated only if the person accepts it.
async function callHeedingWarning(method, path, body) {
  try {
    return await call(method, path, body);
  } catch (failure) {
    const warning = failure.answer?.warning;
    if (!warning) throw failure;
    return confirm(`${warning} Go ahead?`) ? call(method, `${path}?confirm=true`, body) : null;
  }
}

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    const style = { dateStyle: "medium", timeStyle: "short" };
    time.textContent = new Date(time.dateTime).toLocaleString([], style);
  }
}

let stream = null;

// Follow all of the page's jobs on one event stream, which reconnects after a server restart.
function follow() {
  const bars = new Map([...document.querySelectorAll(".status progress")].map((bar) => [Number(bar.parentElement.dataset.job), bar]));
  stream?.close();
  if (!bars.size) return;
  stream = new EventSource(`${API}/progress?jobs=${[...bars.keys()].slice(0, 500)}`);
  stream.onerror = () => stream.readyState === EventSource.CLOSED && setTimeout(follow, 3000);
  stream.onmessage = ({ data }) => {
    for (const { id, state, standing, progress } of JSON.parse(data).jobs.filter((job) => bars.has(job.id))) {
      const bar = bars.get(id);
      const status = bar.parentElement;
      const label = state === "done" && standing !== "latest" ? standing : state;
      if (label !== status.dataset.state) status.dataset.state = status.querySelector(".tag").textContent = label;
      bar.value = progress;
      if (state === "queued" || state === "running") continue;
      bars.delete(id);
      bar.remove();
      if (status.closest("[data-reload-when-done]")) location.reload();
    }
    if (!bars.size) stream.close();
  };
}

for (const setUp of [showLocalTimes, follow]) {
  setUp();
  document.addEventListener("contents", setUp);
}
