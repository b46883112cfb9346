// A button with `data-key` is pressed by that key, wherever the focus is, except in a field.

document.addEventListener("keydown", (event) => {
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const isTyping = event.target.matches("input:not([type=checkbox], [type=range]), select, textarea");
  const presses = ["Enter", " "].includes(event.key) && event.target.matches("a, button, summary, input");
  if (isTyping || presses || event.altKey || ((event.ctrlKey || event.metaKey) && !isUndo)) return;
  // Digits are matched by the physical key, because French keyboards need Shift for them.
  const key = isUndo ? "u" : (event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase());
  const button = [...document.querySelectorAll("[data-key]")].find((b) => b.dataset.key === key && b.checkVisibility());
  if (!button || (event.repeat && !key.startsWith("arrow"))) return;
  event.preventDefault();
  button.click();
});

// After a click with the mouse, Enter and Space must not press the same button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("[data-key]")?.blur());
