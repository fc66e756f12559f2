// The public HTTP API, and the key that it may need. Paths are relative, for the sake of proxies.

const dialog = document.querySelector("#key-dialog");
let asking = null;

export const needsKey = document.body.dataset.needsKey === "true";

export const path = (...parts) => parts.map(encodeURIComponent).join("/");

/** The answer's JSON. Options are `method`, `query`, `json`, `form`, `accept` and `signal`. */
export const call = async (route, options) => (await request(route, options)).json();

export async function request(route, options = {}) {
  if (needsKey && !sessionStorage.apiKey) await askForKey();
  const response = await send(route, options);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (response.status === 401) {
    await askForKey("That key was not accepted.");
    return request(route, options);
  }
  const message = problem.detail ?? `The service answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { cells: problem.errors ?? [], status: response.status });
}

async function send(route, { method, query, json, form, accept, signal }) {
  const headers = {
    ...(sessionStorage.apiKey && { Authorization: `Bearer ${sessionStorage.apiKey}` }),
    ...(json && { "Content-Type": "application/json" }),
    ...(accept && { Accept: accept }),
  };
  const body = json ? JSON.stringify(json) : form && formData(form);
  const url = query ? `${route}?${new URLSearchParams(given(query))}` : route;
  try {
    return await fetch(url, { method: method ?? (body ? "POST" : "GET"), headers, body, signal });
  } catch (error) {
    signal?.throwIfAborted();
    throw new Error("The service does not answer; check that it is running.", { cause: error });
  }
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

/** Requests that need a key at the same time share one question. */
export function askForKey(reason = "") {
  asking ??= new Promise((resolve, reject) => {
    const form = dialog.querySelector("form");
    Object.assign(dialog.querySelector("#key-reason"), { textContent: reason, hidden: !reason });
    dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      if (!dialog.returnValue)
        return reject(new Error("This needs a key; choose Key to give one."));
      sessionStorage.apiKey = form.key.value.trim();
      form.reset();
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}
