// Asks for the key, and checks it at once.

import { session, signIn } from "../api.js";
import { Button, Field, Form, Hint, Input } from "../components/basics.js";
import { Loaded, Outcome } from "../components/notices.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";
import { useAction, useRequest, useStore } from "../state.js";

export function SignInView() {
  const { key } = useStore(session);
  const check = useRequest(key && ((signal) => signIn(key, signal)), [key]);
  return key
    ? html`<${Loaded} request=${check} waiting="Checking the key…" />`
    : html`<${KeyForm} />`;
}

function KeyForm() {
  const [key, setKey] = useState("");
  const action = useAction();
  const input = useRef();
  useLayoutEffect(() => input.current.focus(), []);
  const isRefused = useStore(session).wasRefused && (action.error?.status ?? 401) === 401;
  return html`
    <${Form} class="card stack narrow" onSubmit=${() => action.run(() => signIn(key.trim()))}>
      <h1>This service needs a key</h1>
      <${Field} label="API key">
        <${Input} ref=${input} type="password" pattern="[ -~]+"
          autocomplete="off" required value=${key} onChange=${setKey} />
      <//>
      ${
        isRefused && !action.pending
          ? html`<p class="notice error" role="alert">That key was not accepted.</p>`
          : html`<${Outcome} action=${action} waiting="Checking the key…" />`
      }
      <${Hint}>
        ${"The key is kept until you sign out or close this tab. Under Docker, read it with "}
        <code>docker compose exec stumpery cat /data/api-key</code>
      <//>
      <${Button} type="submit" class="primary" busy=${action.pending}>Sign in<//>
    <//>
  `;
}
