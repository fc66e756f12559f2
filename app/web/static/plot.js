// The service's pictures. They are fetched, because an <img> cannot send a key.

import { path, request } from "./api.js";
import { card, h, show } from "./dom.js";

/** A frame for pictures. Of those asked for while one is on its way, only the last is fetched. */
export function plotFrame(model, signal, attributes = {}) {
  const element = h("div", { class: "plot", ...attributes });
  let wanted = null;
  let working = null;

  async function image([kind, alt, query]) {
    const response = await request(path("models", model.id, "plots", kind), { query, signal });
    const picture = h("img", { alt, src: URL.createObjectURL(await response.blob()) });
    await picture.decode(); // before the swap, so that scrubbing does not flicker
    URL.revokeObjectURL(element.querySelector("img")?.src);
    return picture;
  }

  async function work() {
    while (wanted) {
      const next = wanted;
      wanted = null;
      await show(element, () => image(next));
    }
    working = null;
  }

  function load(kind, alt, query) {
    wanted = [kind, alt, query];
    return (working ??= work());
  }

  return { element, load };
}

export function plotCard(model, kind, alt, signal) {
  const frame = plotFrame(model, signal);
  frame.load(kind, alt);
  return card(null, frame.element);
}
