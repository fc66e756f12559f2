// The service's pictures. They are fetched, because an <img> cannot send a key.

import { path, request } from "../api.js";
import { html, useEffect } from "../html.js";
import { inOwnWords } from "../messages.js";
import { useRequest } from "../state.js";
import { Hint } from "./basics.js";
import { RequestFailure, Waiting } from "./notices.js";

const SCRUBBING_MS = 80;

export function usePlot(model, kind, alt, query = {}) {
  async function load(signal) {
    const response = await request(path("models", model.id, "plots", kind), { query, signal });
    return { alt, src: URL.createObjectURL(await response.blob()) };
  }
  const plot = useRequest(load, [model.id, kind, JSON.stringify(query)], { delay: SCRUBBING_MS });
  useEffect(() => () => URL.revokeObjectURL(plot.latest?.src), [plot.latest]);
  return plot;
}

/** The last picture stays, dimmed, until the next one has come. */
export function PlotFrame({ plot, wide }) {
  function content() {
    if (plot.error?.isTransient) return html`<${RequestFailure} request=${plot} />`;
    if (plot.error) return html`<${Hint}>${inOwnWords(plot.error.message)}<//>`;
    return plot.latest
      ? html`<img ...${plot.latest} />`
      : html`<${Waiting}>Drawing the picture…<//>`;
  }
  return html`<div class="plot ${wide ? "wide" : ""}" aria-busy=${plot.pending}>${content()}</div>`;
}

export const Plot = ({ model, kind, alt, query }) =>
  html`<${PlotFrame} plot=${usePlot(model, kind, alt, query)} />`;
