// A request as a curl command, ready to copy.

import { needsKey } from "./api.js";
import { apart, h, stack } from "./dom.js";

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlBlock(title, route, json) {
  const command = [
    `curl ${quote(new URL(route, location).href)}`,
    needsKey && '-H "Authorization: Bearer $STUMPERY_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quote(JSON.stringify(json))}`,
  ];
  const text = command.filter(Boolean).join(" \\\n  ");
  const code = h("pre", { class: "code", tabindex: 0 }, text);
  const button = h("button", { type: "button", class: "small", "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl-C"; // browsers keep the clipboard from plain HTTP pages
    }
  };
  return stack(apart(h("h2", {}, title), button), code);
}
