// Plays a video under its tracks, and shows one track's paths and scores.

import { API, attempt, call, make } from "./api.js";
import { afterSaving } from "./saver.js";
import { address, changed, explain, figure, part, redraw, shown, viewer } from "./viewer.js";

const [PLAY_FPS, CHUNK, TRAIL_S] = [30, 300, 1];
const [slider, button, speed, colours] = [".frame", ".play", ".speed", ".colours"].map(part);
let [video, chunks, frame, listed] = [null, new Map(), 0, ""];

function chunk(number) {
  if (!chunks.has(number)) {
    const first = Math.max(number * CHUNK - Math.ceil(TRAIL_S * shown.view.fps), 0);
    const path = `${address()}/tracks?first=${first}&last=${(number + 1) * CHUNK}`;
    chunks.set(number, afterSaving(() => call("GET", path)));
    for (const old of chunks.keys()) if (Math.abs(old - number) > 3) chunks.delete(old);
  }
  return chunks.get(number);
}

const lookOf = ({ about }) => about.looks[about.excluded ? "excluded" : colours.value];

async function showFrame(index) {
  frame = index = Math.min(index, shown.view.frames - 1);
  const [number, cache] = [Math.floor(index / CHUNK), chunks];
  const { tracks } = await chunk(number).catch((failure) => {
    cache.delete(number);
    video?.pause(); // or each frame would ask again
    throw failure;
  });
  if (index !== frame || cache !== chunks) return;
  if (!video.paused && (number + 1) * CHUNK < shown.view.frames) chunk(number + 1).catch(() => {}); // it is reported when it is reached
  const oldest = index - TRAIL_S * shown.view.fps;
  shown.marks = tracks.flatMap((track) => {
    const end = track.frames.findLastIndex((n) => n <= index);
    if (end < 0 || track.frames[end] < index - 3) return [];
    const [[x, y], start] = [track.path[end], track.frames.findIndex((n) => n >= oldest)];
    const about = { ...track.about, at: [x, y, track.frames[end]] };
    return { ...track, ...lookOf(track), x, y, about, path: track.path.slice(start, end + 1) };
  });
  const wanted = shown.selected?.about.track;
  if (wanted) shown.selected = shown.marks.find((mark) => mark.about.track === wanted) ?? shown.selected;
  slider.value = figure.dataset.frame = index;
  part(".time").textContent = `${(index / shown.view.fps).toFixed(2)} s`;
  const labels = [...new Set(shown.marks.map((mark) => mark.label))].sort().join();
  (video.paused || labels !== listed ? changed : redraw)();
  listed = labels;
}

const setSpeed = () => (video.playbackRate = Math.min(Math.max((speed.value * shown.view.fps) / PLAY_FPS, 0.0625), 16));

figure.addEventListener("closed", () => {
  video?.pause();
  viewer.clearOverlays();
  [video, chunks, part(".player").hidden] = [null, new Map(), true];
});
figure.addEventListener("shown", () => {
  if (video || !shown.view.frames) return recolour();
  part(".player").hidden = false;
  const element = (video = make("video", { src: `${API}/${address()}/video`, muted: true, loop: true, playsInline: true }));
  const follow = (_, { mediaTime }) => {
    if (element === video) attempt(figure, () => showFrame(Math.round(mediaTime * PLAY_FPS)));
    element.requestVideoFrameCallback(follow);
  };
  element.requestVideoFrameCallback(follow);
  element.onplay = element.onpause = () => (button.firstChild.textContent = element.paused ? "Play " : "Pause ");
  element.onloadedmetadata = setSpeed;
  element.onerror = () => element === video && explain(element.src, "The video could not be played. Reload the page.");
  slider.max = shown.view.frames - 1;
  viewer.addOverlay(element, viewer.world.getItemAt(0).getBounds());
  attempt(figure, () => showFrame(0));
});
button.addEventListener("click", () => (video.paused ? video.play().catch(() => {}) : video.pause()));
slider.addEventListener("input", () => (video.currentTime = (slider.valueAsNumber + 0.5) / PLAY_FPS));
speed.addEventListener("change", setSpeed);

function recolour() {
  if (video) return attempt(figure, () => showFrame(frame));
  for (const mark of shown.marks) Object.assign(mark, lookOf(mark));
  changed();
}
colours.addEventListener("change", recolour);
figure.addEventListener("judged", ({ detail: mark }) => Object.assign(mark, lookOf(mark)));
document.addEventListener("saved", () => {
  chunks = new Map();
  if (video) recolour();
});

async function inspectTrack() {
  const { selected } = shown;
  shown.lines = [];
  if (!selected) return;
  video?.pause();
  await attempt(figure, async () => {
    const { track } = selected.about;
    const { path, smoothed, scores } = await call("GET", `${address()}/track?${new URLSearchParams({ track })}`);
    if (shown.selected?.about.track !== track) return;
    shown.lines = [{ path, colour: "#fff" }, { path: smoothed, colour: "#f0e442", dashes: [7, 4] }];
    const list = make("dl", { className: "facts" });
    list.append(...scores.flatMap(([name, value]) => [make("dt", { textContent: name }), make("dd", { textContent: value })]));
    const caption = `Track ${track}, ${shown.selected.label}. White is its path, and dashed its smoothed path.`;
    part(".inspector").replaceChildren(make("p", { textContent: caption }), list);
    redraw();
  });
}
for (const event of ["selected", "shown"]) figure.addEventListener(event, inspectTrack);
