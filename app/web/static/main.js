// Shows the view that the address names: #/, #/datasets, #/models or #/models/{id}/{tab}.

import { needsKey, session, signOut } from "./api.js";
import { Waiting } from "./components/notices.js";
import { html, render, useLayoutEffect, useRef } from "./html.js";
import { loadSchema } from "./schema.js";
import { createStore, useRequest, useStore } from "./state.js";
import { DatasetsView } from "./views/datasets.js";
import { ModelView } from "./views/model.js";
import { ModelsView } from "./views/models.js";
import { SignInView } from "./views/sign_in.js";
import { TrainView } from "./views/train/train.js";

const SECTIONS = { "": "Train", models: "Models", datasets: "Datasets" };
const NEVER_AGAIN_MS = 2 ** 31 - 1;

const address = createStore(location.hash);
addEventListener("hashchange", () => address.set(location.hash));

function Page() {
  const { mayWrite } = useStore(session);
  const isSignedIn = mayWrite !== undefined;
  const sections = Object.keys(SECTIONS).filter((one) => isSignedIn && (one || mayWrite));
  const [asked, id, tab] = useStore(address).slice(2).split("/");
  const section = sections.includes(asked) ? asked : sections[0];
  // A poll, so that it is tried again after a failure.
  const schema = useRequest(loadSchema, [], { every: NEVER_AGAIN_MS });
  const main = useRef();

  useLayoutEffect(() => {
    if (!id) document.title = `${SECTIONS[section] ?? "Sign in"} · Stumpery`;
    if (isSignedIn) main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [section, id]);

  function view() {
    if (!schema.data) return html`<${Waiting}>Waiting for the service…<//>`;
    if (!isSignedIn) return html`<${SignInView} />`;
    if (section === "datasets") return html`<${DatasetsView} />`;
    if (section === "") return html`<${TrainView} />`;
    return id
      ? html`<${ModelView} key=${id} id=${id.replace("%40", "@")} tab=${tab} />`
      : html`<${ModelsView} />`;
  }

  return html`
    <header class="masthead">
      <a class="brand" href="#/">
        <img src="static/logo.svg" alt="" width="26" height="26" />Stumpery
      </a>
      <nav aria-label="Main">
        ${sections.map(
          (one) => html`<a href="#/${one}"
          aria-current=${one === section ? "page" : null}>${SECTIONS[one]}</a>`,
        )}
        <a href="docs">API</a>
        ${
          needsKey && isSignedIn && html`<button type="button" onClick=${signOut}>Sign out</button>`
        }
      </nav>
    </header>
    <main class="stack" tabindex="-1" ref=${main}>
      ${
        mayWrite === false &&
        html`<p class="hint">This key can read, predict and evaluate, but change nothing.</p>`
      }
      ${view()}
    </main>
  `;
}

render(html`<${Page} />`, document.querySelector("#page"));
