// Send one file by tus, resuming after every outage, however long it lasts.

import { API, CSRF, failureOf, fetchText, Unreachable } from "./api.js";

// How long to wait for the answer to a request that gives the server little to do.
export const TIMEOUT_MS = 30_000;
const SILENCE_MS = 5000;
const LONGEST_PAUSE_MS = 5000;

// The server is there, but is still busy with an earlier request for the same upload.
class Busy extends Error {}

// Repeat `action` until the server answers it. `onWait` is told whether the server is unreachable.
export async function retryUntilAnswered(action, onWait) {
  for (let pause = 250; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      return await action();
    } catch (failure) {
      if (!(failure instanceof Unreachable || failure instanceof Busy)) throw failure;
      onWait(failure instanceof Unreachable);
    }
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

export async function transfer({ sample, name, file, replace, onProgress, onWait }) {
  let conflict = null;
  const upload = new tus.Upload(file, {
    endpoint: `${API}/samples/${sample}/files`,
    headers: CSRF,
    metadata: { filename: name, ...(replace && { replace: "true" }) },
    chunkSize: 32 * 2 ** 20,
    retryDelays: null, // its own retries run out, and stop while the browser is offline
    fingerprint: async () => [sample, name, file.size, file.lastModified].join(":"),
    removeFingerprintOnSuccess: true,
    // Throwing here keeps tus from starting anew, as it would after any error from a HEAD request.
    onAfterResponse(request, response) {
      const [method, status] = [request.getMethod(), response.getStatus()];
      const isGone = method === "HEAD" && status === 404;
      if (isGone && conflict) throw conflict;
      if (method === "PATCH" && status < 300) conflict = null;
      if (status < 300 || isGone) return;
      if (status === 401) throw new Error("You have been logged out. Log in, and choose the file again to go on.");
      const failure = failureOf(status, response.getBody());
      // One conflict may only mean that bytes of a cut request arrived late.
      const mayBeLate = method === "PATCH" && status === 409 && !conflict;
      if (mayBeLate) conflict = failure;
      throw status === 423 || mayBeLate ? new Busy() : failure;
    },
  });
  const [earlier] = await upload.findPreviousUploads();
  if (earlier) upload.resumeFromPreviousUpload(earlier);
  await retryUntilAnswered(async () => {
    // To a script, a file that cannot be read any more would look like a network that is down.
    await file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error("The file has been changed or moved since it was chosen. Choose it again.");
    });
    await runUntilFailure(upload, onProgress);
  }, onWait);
}

// A connection can die without an error. When nothing moves, check that the server still answers:
// it may only be busy unpacking or checking the file. Before the last byte it has no such work, so
// a long silence then means that this one connection is dead.
function runUntilFailure(upload, onProgress) {
  let watchdog;
  let [movedAt, isAllSent] = [Date.now(), false];
  return new Promise((resolve, reject) => {
    function watch() {
      clearTimeout(watchdog);
      const timer = (watchdog = setTimeout(async () => {
        const probe = fetchText("/healthz", { signal: AbortSignal.timeout(SILENCE_MS) });
        const failure = await probe.then(() => null, (error) => error);
        if (watchdog !== timer) return;
        const isDown = failure instanceof Unreachable;
        if (!isDown && (isAllSent || Date.now() - movedAt < TIMEOUT_MS)) return watch();
        upload.abort();
        reject(isDown ? failure : new Busy());
      }, SILENCE_MS));
    }
    Object.assign(upload.options, {
      onProgress(bytes, size) {
        [movedAt, isAllSent] = [Date.now(), bytes === size];
        watch();
        onProgress(bytes);
      },
      onSuccess: resolve,
      onError({ causingError: cause, originalRequest: request, message }) {
        const isNetwork = request && !(cause instanceof Error);
        reject(isNetwork ? failureOf(0) : (cause ?? new Error(message)));
      },
    });
    watch();
    upload.start();
  }).finally(() => {
    clearTimeout(watchdog);
    watchdog = null;
  });
}
