// The public HTTP API, and the key that it may need. Paths are relative, for the sake of proxies.

import { createStore, useStore } from "./state.js";

export const needsKey = document.body.dataset.needsKey === "true";

/** `mayWrite` is unknown until the service has accepted the key. */
export const session = createStore(needsKey ? { key: sessionStorage.apiKey } : { mayWrite: true });
export const useMayWrite = () => useStore(session).mayWrite;

export async function signIn(key, signal) {
  const { may_write: mayWrite } = await call("access", { key, signal });
  sessionStorage.apiKey = key;
  session.set({ key, mayWrite });
}

export function signOut() {
  delete sessionStorage.apiKey;
  location.reload(); // which also forgets the files and rows in the forms
}

export const path = (...parts) => parts.map(encodeURIComponent).join("/");
export const link = (...parts) => `#/${path(...parts)}`;

/** The answer's JSON. Options are `method`, `query`, `json`, `form`, `accept` and `signal`. */
export async function call(route, options) {
  const response = await request(route, options);
  return response.json().catch(unreachable);
}

export async function request(route, options = {}) {
  const response = await send(route, options).catch(unreachable);
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) {
    delete sessionStorage.apiKey;
    session.set({ wasRefused: true });
  }
  const problem = await response.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `The service answered with status ${status}.`);
  const isTransient = status >= 500 || status === 429 || status === 408;
  throw Object.assign(error, { status, isTransient, cells: problem.errors ?? [] });
}

async function send(route, { method, query, json, form, accept, signal, key = session.get().key }) {
  const headers = {
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(json && { "Content-Type": "application/json" }),
    ...(accept && { Accept: accept }),
  };
  const body = json ? JSON.stringify(json) : form && formData(form);
  const url = query ? `${route}?${new URLSearchParams(given(query))}` : route;
  try {
    return await fetch(url, { method: method ?? (body ? "POST" : "GET"), headers, body, signal });
  } catch (error) {
    // A browser refuses to send a file that was saved again after it was chosen.
    await form?.file?.slice(0, 1).text().catch(fileChanged);
    throw error;
  }
}

class FileChangedError extends Error {}

function fileChanged() {
  throw new FileChangedError("The file has changed or moved since you chose it; drop it again.");
}

function unreachable(cause) {
  if (cause instanceof FileChangedError) throw cause;
  const error = new Error("The service does not answer; check that it is running.", { cause });
  throw Object.assign(error, { isTransient: true });
}

/** The fields that are not blank. */
export const given = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null && value !== ""));

function formData(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(given(fields))) {
    const isPlain = value instanceof Blob || typeof value === "string";
    data.append(name, isPlain ? value : JSON.stringify(value));
  }
  return data;
}

export async function download(response, filename) {
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
