// A gallery of crops: one key for each decision. The next crops are loaded before they are needed.

import { API, attempt, call, make } from "./api.js";
import { watch, whyMissing } from "./missing.js";
import { allSaved, save, undo } from "./saver.js";
import "./keys.js";

const root = document.querySelector("#gallery");
const part = (selector) => root.querySelector(selector);
const [grid, large, AHEAD, RETRIES] = [part(".crops"), part(".large"), 120, 4];
const [cards, known, ticked] = [[], new Set(), new Set()];
const gone = new Map(); // for each input whose file is no longer there, the sentence that says so
let [current, left] = [0, 0]; // the index of the current card, and how many are undecided
let [loading, isExhausted, retry, tickedCard] = [false, false, null, null];

const cropOf = ({ job, input_id, x, y, size, views }, view = views[0]) =>
  `${API}/jobs/${job}/inputs/${input_id}/crop?${new URLSearchParams({ x, y, size, view })}`;

// A request that fails is repeated a few times, and after that at the next key or click.
async function loadMore(failures = 0) {
  if (loading || isExhausted) return;
  clearTimeout(retry);
  loading = true;
  await attempt(root, load);
  loading = false;
  const hasFailed = !part(".error").hidden;
  part("[name=again]").hidden = !hasFailed;
  if (!hasFailed) go(current);
  else if (failures < RETRIES) retry = setTimeout(loadMore, 1000 * 2 ** failures, failures + 1);
}

async function load() {
  await allSaved();
  const isOneClass = "label" in root.dataset;
  const held = cards.filter((card) => isOneClass || !card.decided).length;
  const { source } = root.dataset;
  const answer = await call("GET", source.includes("?") ? `${source}&limit=${Math.min(held + AHEAD, 5000)}` : source);
  if (!cards.length) left = answer.count;
  const before = cards.length;
  for (const card of answer.cards) {
    const id = [card.job, card.input_id, card.x, card.y].join();
    if (known.has(id)) continue;
    known.add(id);
    const index = cards.push(card) - 1;
    card.element = make("button", { tabIndex: -1, onclick: () => go(index) });
    card.element.append(watch(make("img", { src: cropOf(card), alt: `Crop ${index + 1}`, loading: "lazy" })), make("span"));
    grid.append(card.element);
    label(card);
  }
  isExhausted = cards.length === before;
}

function label(card) {
  card.element.lastChild.textContent = card.decided ? `✓ ${card.decided}` : (card.label ?? " ");
  card.element.classList.toggle("decided", Boolean(card.decided));
}

function go(index) {
  cards[current]?.element.removeAttribute("aria-current");
  current = Math.min(Math.max(index, 0), cards.length);
  const card = cards[current];
  part(".count").textContent = left ? `${left.toLocaleString()} left` : "None left";
  [part(".focus").hidden, part(".finished").hidden] = [!card, Boolean(card) || left > 0];
  if (card !== tickedCard) tick();
  tickedCard = card;
  root.dataset.ready = "";
  if (cards.length - current < 30) loadMore();
  if (!card) return;
  card.element.ariaCurrent = "true";
  grid.scrollTop = card.element.offsetTop - grid.clientHeight / 3;
  showCrop(card);
  const said = Object.entries(card.said ?? {}).map(([name, value]) => `${name}: ${value}`);
  part(".about").replaceChildren(...[card.text, card.where, ...said].filter(Boolean).map((textContent) => make("p", { textContent })));
  for (const next of cards.slice(current + 1, current + 8)) next.element.firstChild.loading = "eager";
}

function showCrop(card) {
  showInstead(gone.get(card.input_id));
  if (gone.has(card.input_id)) return;
  large.src = cropOf(card);
  part(".explained").hidden = !card.views.includes("explained");
  if (!part(".explained").hidden) part(".explained").src = cropOf(card, "explained");
}

function showInstead(message = "") {
  [part(".absent").textContent, part(".absent").hidden, part(".pair").hidden] = [message, !message, Boolean(message)];
}

large.addEventListener("error", async () => {
  const card = cards[current];
  if (!card) return;
  const { message, isLasting } = await whyMissing(cropOf(card), "This crop could not be loaded. Click on it to try again.");
  if (isLasting) gone.set(card.input_id, message);
  if (card === cards[current]) showInstead(message);
});
large.addEventListener("load", () => {
  const small = cards[current]?.element.firstChild;
  if (small?.matches(".missing")) small.src = cropOf(cards[current]);
});
[large, part(".explained")].forEach(watch);

function tick(value) {
  if (!value) ticked.clear();
  else if (!ticked.delete(value)) ticked.add(value);
  for (const button of root.querySelectorAll("[data-several]")) button.ariaPressed = ticked.has(button.value);
}

function decide(value) {
  const [card, index] = [cards[current], current];
  if (!card) return loadMore();
  if (part(".pair").hidden) return goToUndecided(); // nobody can judge a crop that is not shown
  if (!value) return;
  const { input_id, x, y, size, decided: before } = card;
  const set = (decided) => {
    left += Boolean(card.decided) - Boolean(decided);
    card.decided = decided;
    label(card);
  };
  set(value);
  save(card.job, { input_id, x, y, size, value }, () => {
    set(before);
    go(index);
  });
  goToUndecided();
}

function goToUndecided() {
  const isOpen = (card) => !card.decided && !gone.has(card.input_id);
  const next = cards.findIndex((card, place) => place > current && isOpen(card));
  const unseen = cards.findLastIndex((card) => !card.decided);
  go([next, cards.findIndex(isOpen), unseen, cards.length].find((place) => place >= 0));
  if (next < 0) loadMore();
}

root.addEventListener("click", ({ target }) => {
  const button = target.closest(".tools button");
  if (!button) return;
  if ("several" in button.dataset) tick(button.value);
  else if (button.value) decide(button.value);
  else if (button.name === "accept") decide(ticked.size ? [...ticked].sort().join("; ") : cards[current]?.agreed);
  else if (button.name === "undo") undo();
  else if (button.name === "again" || !cards.length) loadMore();
  else go(Math.min(current + Number(button.dataset.step), cards.length - 1));
});
loadMore();
