// Resumable uploads of files and folders to a sample.

import { API, CSRF } from "./api.js";

const zone = document.querySelector("#upload");
const [status, errors] = zone.querySelectorAll("[role]");
const AT_ONCE = 3;
const waiting = [];
let [running, sent, total] = [0, 0, 0];

function add(files) {
  if (!running) {
    [sent, total] = [0, 0];
    errors.replaceChildren();
    errors.hidden = true;
  }
  for (const [name, file] of files) {
    if (/(^|\/)(\.|__MACOSX|Thumbs\.db$|desktop\.ini$)/i.test(name)) continue;
    waiting.push([name, file]);
    total += file.size;
  }
  while (running < AT_ONCE && waiting.length) drain();
}

async function drain() {
  running += 1;
  document.querySelector("#contents").inert = true;
  while (waiting.length) {
    const [name, file] = waiting.shift();
    await send(name, file).catch((failure) => complain(name, failure));
  }
  running -= 1;
  if (!running) await refresh();
}

async function send(name, file) {
  let before = 0;
  const { sample } = zone.dataset;
  const upload = new tus.Upload(file, {
    endpoint: `${API}/samples/${sample}/files`,
    headers: CSRF,
    metadata: { filename: name },
    chunkSize: 32 * 2 ** 20,
    retryDelays: [500, 1000, 2000, 4000, 8000, 15000, 30000, 60000, 60000],
    fingerprint: async () => [sample, name, file.size, file.lastModified].join(":"),
    removeFingerprintOnSuccess: true,
    onShouldRetry({ originalRequest: request, originalResponse: response }) {
      const code = response?.getStatus() ?? 0;
      return code === 409 ? request.getMethod() === "PATCH" : [0, 423, 502, 503, 504].includes(code);
    },
    onProgress(bytes) {
      sent += bytes - before;
      before = bytes;
      status.hidden = false;
      status.querySelector("progress").value = sent / (total || 1);
      status.querySelector("span").textContent = `Uploading ${name}`;
    },
  });
  const [earlier] = await upload.findPreviousUploads();
  if (earlier) upload.resumeFromPreviousUpload(earlier);
  await new Promise((onSuccess, onError) => {
    Object.assign(upload.options, { onSuccess, onError });
    upload.start();
  });
}

function complain(name, failure) {
  let cause = "The upload broke off. Choose the file again to go on from there.";
  if (failure.originalResponse?.getHeader("Content-Type") === "application/json") {
    cause = JSON.parse(failure.originalResponse.getBody() || "{}").error ?? cause;
  }
  errors.append(Object.assign(document.createElement("li"), { textContent: `${name}: ${cause}` }));
  errors.hidden = false;
}

// Only the list of files is replaced, so that messages stay on the page.
async function refresh() {
  const html = await (await fetch(location.pathname)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("#contents");
  if (running) return;
  status.hidden = true;
  document.querySelector("#contents").replaceWith(fresh);
  document.dispatchEvent(new Event("contents"));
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
  for (const entry of entries.filter(Boolean)) for await (const found of walk(entry)) files.push(found);
  add(files);
});
addEventListener("beforeunload", (event) => running && event.preventDefault());
