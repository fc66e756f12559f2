// Shows the view that the address names: #/, #/models or #/models/{id}/{tab}.

import { askForKey, needsKey } from "./api.js";
import { fill, show, stack } from "./dom.js";
import { modelView } from "./views/model.js";
import { modelsView } from "./views/models.js";
import { trainView } from "./views/train.js";

const main = document.querySelector("main");
let visit = new AbortController();

async function render() {
  visit.abort(); // ends the last view's requests and polling
  visit = new AbortController();
  const { signal } = visit;
  const [section, id, tab] = location.hash.slice(2).split("/");
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  const place = stack();
  await show(place, () => {
    if (section !== "models") return trainView(signal);
    return id ? modelView(decodeURIComponent(id), tab, signal) : modelsView(signal);
  });
  if (signal.aborted) return;
  const wasOnTab = document.activeElement.closest(".tabs");
  fill(main, place);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · Stumpery`;
  ((wasOnTab && main.querySelector(".tabs [aria-current]")) || main).focus({ preventScroll: true });
  if (!wasOnTab) scrollTo(0, 0);
}

const keyButton = document.querySelector("#change-key");
keyButton.hidden = !needsKey;
keyButton.onclick = () => askForKey().then(render, () => {});

addEventListener("hashchange", render);
render();
