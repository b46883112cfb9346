// Uploads files and folders to a sample, and shows the progress and any errors.

import { call, fetchText, make } from "./api.js";
import { retryUntilAnswered, transfer, TIMEOUT_MS } from "./transfer.js";

const zone = document.querySelector("#upload");
const { sample } = zone.dataset;
const [status, errors] = zone.querySelectorAll("[role]");
const AT_ONCE = 3;
const MOST_NAMED = 10;
const CLUTTER = /(^|\/)(\.|__MACOSX|Thumbs\.db$|desktop\.ini$)/i;
const waiting = [];
// The folded names of the files that have been chosen and have not yet arrived.
const pending = new Set();
let [running, sent, total] = [0, 0, 0];

// A name as the server compares it: letter case and the encoding of accents make no difference.
const folded = (name) => name.normalize("NFC").toLowerCase().toUpperCase();

async function add(files) {
  if (!pending.size) {
    [sent, total] = [0, 0];
    errors.replaceChildren();
    errors.hidden = true;
  }
  const chosen = files
    .map(([name, file]) => ({ name, file, key: folded(name) }))
    .filter(({ name, key }) => !CLUTTER.test(name) && !pending.has(key));
  if (!chosen.length) return;
  chosen.forEach(({ key }) => pending.add(key));
  document.querySelector("#contents").inert = true;
  const wanted = await withoutUnwantedClashes(chosen).catch((failure) => {
    showError(`Nothing was uploaded. ${failure.message}`);
    return [];
  });
  chosen.forEach(({ key }) => pending.delete(key));
  for (const upload of wanted) {
    pending.add(upload.key);
    waiting.push(upload);
    total += upload.file.size;
  }
  while (running < AT_ONCE && waiting.length) drain();
  if (!pending.size) await refresh();
}

// Unfinished and damaged files are replaced without asking. The user decides about intact ones.
async function withoutUnwantedClashes(chosen) {
  const list = () => call("GET", `samples/${sample}/files`, undefined, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const stored = (await retryUntilAnswered(list, showOutage)).files.map((item) => ({ ...item, key: folded(item.name) }));
  const uploads = chosen.map((upload) => {
    const clashes = stored.filter((item) => wouldReplace(upload.key, item.key));
    const intact = clashes.filter((item) => item.complete && !item.problem);
    return { ...upload, replace: clashes.length > 0, intact };
  });
  const names = [...new Set(uploads.flatMap(({ intact }) => intact.map((item) => item.name)))];
  if (!names.length) return uploads;
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  const clash = `The sample already has ${names.slice(0, MOST_NAMED).join(", ")}${more}.`;
  const them = names.length > 1 ? "them" : "it";
  if (confirm(`${clash} Replace ${them}? Results made from the old files stop being current.`)) return uploads;
  showError(`${clash} You chose to keep ${them}, so the new files of the same names were skipped.`);
  return uploads.filter(({ intact }) => !intact.length);
}

// A stored MRXS slide stands for its folder too, and a zip is stored as a folder of its files.
function wouldReplace(chosen, stored) {
  if (stored.endsWith(".MRXS") && chosen.startsWith(`${stored.slice(0, -".MRXS".length)}/`)) return true;
  return chosen === stored || (chosen.endsWith(".ZIP") && stored.startsWith(`${chosen}/`));
}

async function drain() {
  running += 1;
  while (waiting.length) {
    const upload = waiting.shift();
    await send(upload).catch((failure) => showError(`${upload.name}: ${failure.message}`));
    pending.delete(upload.key);
  }
  running -= 1;
  if (!pending.size) await refresh();
}

function send({ name, file, replace }) {
  let before = 0;
  function onProgress(bytes) {
    sent += bytes - before;
    before = bytes;
    status.querySelector("progress").value = sent / (total || 1);
    show(`Uploading ${name}`);
  }
  const onWait = (isUnreachable) => (isUnreachable ? showOutage() : show(`Waiting for the server to go on with ${name}`));
  return transfer({ sample, name, file, replace, onProgress, onWait });
}

function show(text) {
  status.hidden = false;
  status.querySelector("span").textContent = text;
}

function showOutage() {
  show("The server cannot be reached. Keep this page open: it goes on by itself when the network is back.");
}

function showError(text) {
  errors.append(make("li", { textContent: text }));
  errors.hidden = false;
}

// Only the lists of analyses and files are replaced, so that messages stay on the page.
async function refresh() {
  const load = () => fetchText(location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const html = await retryUntilAnswered(load, showOutage).catch(() => "");
  if (pending.size) return;
  status.hidden = true;
  const reloaded = new DOMParser().parseFromString(html, "text/html");
  const [old, fresh] = [document, reloaded].map((page) => page.querySelector("#contents"));
  if (fresh) {
    document.querySelector("#analyses").replaceWith(reloaded.querySelector("#analyses"));
    old.replaceWith(fresh);
    document.dispatchEvent(new Event("contents"));
  } else {
    old.inert = false;
    showError("The list of files could not be brought up to date. Reload the page.");
  }
}

async function* walk(entry) {
  if (entry.isFile) {
    yield [entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))];
    return;
  }
  const reader = entry.createReader();
  // A folder is read about a hundred entries at a time.
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const inner of some) yield* walk(inner);
  }
}

zone.addEventListener("change", ({ target }) => {
  add([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
  target.value = "";
});
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  zone.classList.add("over");
});
document.addEventListener("dragleave", () => zone.classList.remove("over"));
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  zone.classList.remove("over");
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
  const files = [];
  for (const entry of entries.filter(Boolean)) for await (const file of walk(entry)) files.push(file);
  add(files);
});
addEventListener("beforeunload", (event) => pending.size && event.preventDefault());
