// Calls to the JSON API, as the person who is logged in.

export const API = "/api/v1";
export const CSRF = { "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content };

export class Unreachable extends Error {}

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export async function call(method, path, body) {
  let response;
  try {
    const headers = { ...CSRF, "Content-Type": "application/json" };
    response = await fetch(`${API}/${path}`, { method, headers, body: JSON.stringify(body) });
  } catch {
    response = null;
  }
  if (!response || [502, 503, 504].includes(response.status)) {
    throw new Unreachable("The server cannot be reached. Try again in a moment.");
  }
  if (response.status === 401) location.reload(); // which leads to the login page
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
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

// After a form's call, go where it says, or reload. An address that ends in a slash gets the new id.
export function goOn(form, answer) {
  const { then } = form.dataset;
  if (then) location.assign(then + (then.endsWith("/") ? (answer.id ?? "") : ""));
  else location.reload();
}
