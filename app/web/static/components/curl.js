// A request as a curl command, ready to copy.

import { needsKey } from "../api.js";
import { html, useRef, useState } from "../html.js";
import { Button, Card } from "./basics.js";

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function CurlCard({ title, route, json }) {
  const code = useRef();
  const [copied, setCopied] = useState({});
  const parts = [
    `curl ${quote(new URL(route, location).href)}`,
    needsKey && '-H "Authorization: Bearer $STUMPERY_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quote(JSON.stringify(json))}`,
  ];
  const command = parts.filter(Boolean).join(" \\\n  ");

  async function copy() {
    getSelection().selectAllChildren(code.current);
    try {
      await navigator.clipboard.writeText(command);
      setCopied({ command, note: "Copied" });
    } catch {
      setCopied({ command, note: "Press Ctrl-C" }); // plain HTTP pages get no clipboard
    }
  }

  const label = copied.command === command ? copied.note : "Copy";
  const button = html`<${Button} class="small" aria-live="polite" onClick=${copy}>${label}<//>`;
  return html`
    <${Card} title=${title} aside=${button}>
      <pre class="code" tabindex="0" ref=${code}>${command}</pre>
    <//>
  `;
}
