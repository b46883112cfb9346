// Sends reviews in the background and in order, so that nobody waits between two decisions.

import { call, Unreachable } from "./api.js";

const [outbox, undoable] = [[], []];
const status = document.querySelector("#saving");
let [sending, posted] = [null, 0];

// `revert` removes the decision from the page. It is called on undo, or if the server refuses it.
export function save(job, review, revert) {
  const key = [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(36)).join("-");
  const entry = { job, review: { ...review, key }, revert };
  undoable.push(entry);
  post(entry);
}

export function undo() {
  const entry = undoable.pop();
  if (!entry) return;
  post({ job: entry.job, undone: entry.review.key });
  entry.revert(); // after posting, so that whatever it loads waits for the undoing
}

// Call `ask` once every decision is saved, and again if another decision is made meanwhile.
export async function afterSaving(ask) {
  for (;;) {
    await allSaved();
    const before = posted;
    const answer = await ask();
    if (posted === before && !sending) return answer;
  }
}

export const allSaved = () => sending ?? Promise.resolve();

function post(entry) {
  posted += 1;
  outbox.push(entry);
  sending ??= send();
}

async function send() {
  let refusal = "";
  await null; // so that `sending` is set before it can be cleared
  while (outbox.length) {
    status.textContent = "Saving…";
    const [{ job, undone }] = outbox;
    const other = outbox.findIndex((entry) => entry.job !== job || entry.undone);
    const batch = outbox.slice(0, undone ? 1 : Math.min(other < 0 ? Infinity : other, 200));
    try {
      if (undone) await call("DELETE", `jobs/${job}/reviews/${undone}`);
      else await call("POST", `jobs/${job}/reviews`, { reviews: batch.map(({ review }) => review) });
    } catch (failure) {
      if (failure instanceof Unreachable) {
        status.textContent = `The server is away. ${outbox.length} decisions wait here; keep this page open.`;
        await new Promise((resume) => setTimeout(resume, 2000));
        continue;
      }
      refusal = `Not saved: ${failure.message}`;
      for (const entry of batch.toReversed().filter((sent) => undoable.includes(sent))) {
        undoable.splice(undoable.indexOf(entry), 1);
        entry.revert();
      }
    }
    outbox.splice(0, batch.length);
  }
  status.textContent = refusal || "Saved";
  status.classList.toggle("fault", Boolean(refusal));
  sending = null;
  document.dispatchEvent(new Event("saved"));
}

addEventListener("beforeunload", (event) => outbox.length && event.preventDefault());
