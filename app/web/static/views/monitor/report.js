// A model's monitoring report, kept up to date.

import { call, path } from "../../api.js";
import { useRequest } from "../../state.js";

const POLL_MS = 10_000;
const HOUR_MS = 3_600_000;

/** [hours, text] for each window of time. */
export const WINDOWS = [
  [1, "Last hour"],
  [24, "Last 24 hours"],
  [7 * 24, "Last 7 days"],
  [30 * 24, "Last 30 days"],
];

/** `feature` names one to get in full for each period. */
export function useReport(id, hours, feature) {
  function load(signal) {
    const since = new Date(Date.now() - hours * HOUR_MS).toISOString();
    return call(path("models", id, "monitor"), { query: { since, feature }, signal });
  }
  return useRequest(load, [id, hours, feature], { every: POLL_MS });
}
