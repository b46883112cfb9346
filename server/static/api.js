// Calls to the JSON API, as the person who is logged in.

export const API = "/api/v1";
export const CSRF = { "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content };

export class Unreachable extends Error {}

export class Refused extends Error {
  constructor(status, answer) {
    super(answer.error ?? `The server answered ${status}.`);
    Object.assign(this, { status, answer });
  }
}

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// The error that stands for a failed request. Status 0 means that no whole answer came.
export function failureOf(status, text = "") {
  if ([0, 408, 502, 503, 504].includes(status)) {
    return new Unreachable("The server cannot be reached. Try again in a moment.");
  }
  return new Refused(status, parsed(text));
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}

export async function fetchText(address, options) {
  let response, text;
  try {
    response = await fetch(address, options);
    text = await response.text();
  } catch {
    throw failureOf(0);
  }
  if (response.status === 401) location.reload(); // which leads to the login page
  if (!response.ok) throw failureOf(response.status, text);
  return text;
}

export async function call(method, path, body, options) {
  const headers = { ...CSRF, "Content-Type": "application/json" };
  return parsed(await fetchText(`${API}/${path}`, { method, headers, body: JSON.stringify(body), ...options }));
}

// Run `action` with the element's buttons disabled, and show in it whatever goes wrong.
export async function attempt(element, action) {
  const error = element.querySelector(".error");
  const buttons = element.matches("form") ? element.querySelectorAll("button") : [];
  error.hidden = true;
  buttons.forEach((button) => (button.disabled = true));
  try {
    await action();
  } catch (failure) {
    error.textContent = failure.message;
    error.hidden = false;
  }
  buttons.forEach((button) => (button.disabled = false));
}

// Go to the form's `data-then` address, or reload. An address that ends in a slash gets the new id.
export function navigateAfter(form, answer) {
  const { then } = form.dataset;
  if (then) location.assign(then + (then.endsWith("/") ? (answer.id ?? "") : ""));
  else location.reload();
}
