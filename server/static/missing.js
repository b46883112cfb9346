// What to show when an image or a video does not load.

// The browser does not say why it failed, so ask the server again. `isLasting` means that the file
// behind the picture is gone, and that none of its other pictures will load either.
export async function whyMissing(url, otherwise) {
  const response = await fetch(url, { headers: { Range: "bytes=0-0" } }).catch(() => null);
  const isRefused = response?.status >= 400 && response.status < 500;
  const answer = isRefused ? await response.json().catch(() => ({})) : {};
  return { message: answer.error ?? otherwise, isLasting: response?.status === 409 };
}

// Mark the image as missing for as long as it is, so that the page can show words in its place.
export function watch(image) {
  image.addEventListener("error", () => image.classList.add("missing"));
  image.addEventListener("load", () => image.classList.remove("missing"));
  if (image.currentSrc && image.complete && !image.naturalWidth) image.classList.add("missing");
  return image;
}
