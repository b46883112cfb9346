// A gallery of crops: one key for each decision. The next crops are loaded before they are needed.

import { API, attempt, call, make } from "./api.js";
import { allSaved, save, undo } from "./saver.js";
import "./keys.js";

const root = document.querySelector("#gallery");
const part = (selector) => root.querySelector(selector);
const [grid, AHEAD] = [part(".crops"), 120];
const [cards, known, ticked] = [[], new Set(), new Set()];
let [at, left, loading] = [0, 0, false];

const cropOf = (card, more = "") => `${API}/jobs/${card.job}/inputs/${card.input_id}/crop?${card.crop}${more}`;

async function load() {
  loading = true;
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
    card.element.append(make("img", { src: cropOf(card), alt: `Crop ${index + 1}`, loading: "lazy" }), make("span"));
    grid.append(card.element);
    label(card);
  }
  loading = cards.length === before; // with nothing new, there is nothing more to ask for
  go(at);
}

function label(card) {
  card.element.lastChild.textContent = card.decided ? `✓ ${card.decided}` : (card.label ?? " ");
  card.element.classList.toggle("decided", Boolean(card.decided));
}

function go(index) {
  cards[at]?.element.removeAttribute("aria-current");
  at = Math.min(Math.max(index, 0), cards.length);
  const card = cards[at];
  part(".count").textContent = left ? `${left.toLocaleString()} left` : "None left";
  [part(".focus").hidden, part(".finished").hidden] = [!card, Boolean(card) || left > 0];
  tick();
  root.dataset.ready = "";
  if (!card) return;
  card.element.ariaCurrent = "true";
  grid.scrollTop = card.element.offsetTop - grid.clientHeight / 3;
  part(".large").src = cropOf(card);
  part(".explained").hidden = !card.crop.includes("heat=");
  if (!part(".explained").hidden) part(".explained").src = cropOf(card, "&explained=true");
  const said = Object.entries(card.said ?? {}).map(([name, value]) => `${name}: ${value}`);
  part(".about").replaceChildren(...[card.text, card.where, ...said].filter(Boolean).map((textContent) => make("p", { textContent })));
  for (const next of cards.slice(at + 1, at + 8)) next.element.firstChild.loading = "eager";
  if (cards.length - at < 30 && !loading) attempt(root, load);
}

function tick(value) {
  if (!value) ticked.clear();
  else if (!ticked.delete(value)) ticked.add(value);
  for (const button of root.querySelectorAll("[data-several]")) button.ariaPressed = ticked.has(button.value);
}

function decide(value) {
  const [card, index] = [cards[at], at];
  if (!card || !value) return;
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
  const next = cards.findIndex((each, place) => place > at && !each.decided);
  const skipped = cards.findIndex((each) => !each.decided);
  go([next, skipped, cards.length].find((place) => place >= 0));
}

root.addEventListener("click", ({ target }) => {
  const button = target.closest(".tools button");
  if (!button) return;
  if ("several" in button.dataset) tick(button.value);
  else if (button.value) decide(button.value);
  else if (button.name === "accept") decide(ticked.size ? [...ticked].sort().join("; ") : cards[at]?.agreed);
  else if (button.name === "undo") undo();
  else go(Math.min(at + Number(button.dataset.step), cards.length - 1));
});
attempt(root, load);
