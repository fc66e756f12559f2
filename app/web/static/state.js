// How every view holds state. A view is a function of what the user chose and of the service's
// answers to exactly those choices:
//
//   useKept     what the user chose; it outlasts the view
//   useRequest  an answer to those choices; it is cancelled when they change, and may poll
//   useAction   a change in the service; one at a time, and polled answers refresh after it

import { useLayoutEffect, useMemo, useRef, useState } from "./html.js";

const POLL_TIMEOUT_MS = 30_000;
const RETRY_MS = 1000;
export const LIST_POLL_MS = 3000;

export function createStore(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener();
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

export function useStore(store) {
  const [, redraw] = useState();
  useLayoutEffect(() => store.subscribe(() => redraw({})), [store]);
  return store.get();
}

const kept = new Map();

/** [choices, change], where `change` takes some of the choices. They last until a reload. */
export function useKept(key, defaults) {
  if (!kept.has(key)) kept.set(key, createStore(defaults));
  const store = kept.get(key);
  return [useStore(store), (changes) => store.set({ ...store.get(), ...changes })];
}

const nActions = createStore(0);

/**
 * The answer of `load(signal, dataSoFar)`, asked again whenever one of `inputs` changes.
 *
 * `data` and `error` always belong to the current inputs; `latest` is the last data for any.
 * Without a `load`, nothing is asked. `delay` waits for typing to pause. `every` polls: it is
 * milliseconds, or a function from the data to them.
 */
export function useRequest(load, inputs, { every, delay = 0 } = {}) {
  const [attempt, setAttempt] = useState(0);
  const question = useMemo(() => ({}), [...inputs, !load, attempt]);
  const [answer, setAnswer] = useState({});
  const revision = useStore(nActions);
  const current = answer.question === question ? answer : {};

  useLayoutEffect(() => {
    if (!load) return;
    const controller = new AbortController();
    const report = (outcome) =>
      setAnswer((last) => ({ ...outcome, question, latest: outcome.data ?? last.latest }));
    const start = () => ask(load, current.data, every, controller.signal, report);
    const timer = setTimeout(start, delay);
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [question, every && revision]);

  return {
    data: current.data,
    error: current.error,
    latest: answer.latest,
    pending: Boolean(load) && !current.question,
    retry: () => setAttempt(attempt + 1),
  };
}

async function ask(load, data, every, signal, report) {
  while (!signal.aborted) {
    let error;
    try {
      const limited = every && AbortSignal.any([signal, AbortSignal.timeout(POLL_TIMEOUT_MS)]);
      data = await load(limited || signal, data);
    } catch (failure) {
      error = failure;
    }
    if (signal.aborted) return;
    const isRefused = error && !error.isTransient;
    report({ data: isRefused ? undefined : data, error });
    if (!every || isRefused) return;
    const pause = error ? RETRY_MS : typeof every === "function" ? every(data) : every;
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/**
 * `run(work)` calls `work(signal)` unless earlier work is pending, and keeps its `result` or
 * `error`. The signal is aborted once the view has been left.
 */
export function useAction() {
  const [outcome, setOutcome] = useState({});
  const isPending = useRef(false);
  const controller = useMemo(() => new AbortController(), []);
  useLayoutEffect(() => () => controller.abort(), []);

  async function run(work) {
    if (isPending.current) return;
    isPending.current = true;
    setOutcome({ pending: true });
    try {
      setOutcome({ result: await work(controller.signal) });
    } catch (error) {
      setOutcome({ error });
    }
    isPending.current = false;
    nActions.set(nActions.get() + 1);
  }

  return { ...outcome, run, reset: () => isPending.current || setOutcome({}) };
}
