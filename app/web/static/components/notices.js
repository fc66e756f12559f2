// Waits, warnings, questions and errors. `onAnswer(options)` takes the answer to a question.

import { html } from "../html.js";
import { inOwnWords, questionIn } from "../messages.js";
import { Button, Disclosure } from "./basics.js";

export const Waiting = ({ children }) =>
  html`<p class="hint waiting" role="status">${children}</p>`;

const Answers = ({ question, onAnswer }) => html`
  <span class="row">
    ${question.answers.map(
      ([value, text]) =>
        html`
          <${Button} class="small" onClick=${() => onAnswer({ [question.field]: value })}>
            ${text}
          <//>
        `,
    )}
  </span>
`;

export const Question = ({ question, onAnswer }) => html`
  <div class="notice row apart">
    ${question.text}<${Answers} question=${question} onAnswer=${onAnswer} />
  </div>
`;

export function Warnings({ texts, onAnswer }) {
  function item(text) {
    const question = onAnswer && questionIn(text);
    const answers = question && html`<${Answers} question=${question} onAnswer=${onAnswer} />`;
    return html`<li>${inOwnWords(text)}${answers}</li>`;
  }
  return texts?.length > 0 && html`<div class="notice"><ul>${texts.map(item)}</ul></div>`;
}

export function Failure({ error: { message, cells = [] }, onAnswer, children }) {
  const question = onAnswer && questionIn(message);
  if (question) return html`<${Question} question=${question} onAnswer=${onAnswer} />`;
  const line = (cell) =>
    [cell.row && `Row ${cell.row}`, cell.column, inOwnWords(cell.message)]
      .filter(Boolean)
      .join(": ");
  return html`
    <div class="notice error stack" role="alert">
      ${inOwnWords(message)}
      ${
        cells.length > 1 &&
        html`
          <${Disclosure} title="The cells at fault">
            <ul>${cells.map((one) => html`<li>${line(one)}</li>`)}</ul>
          <//>
        `
      }
      ${children && html`<div class="row">${children}</div>`}
    </div>
  `;
}

export function RequestFailure({ request: { error, retry }, onAnswer }) {
  const again = error?.isTransient && html`<${Button} class="small" onClick=${retry}>Try again<//>`;
  return error && html`<${Failure} error=${error} onAnswer=${onAnswer}>${again}<//>`;
}

/** A request's wait or error, or `children(data)`. A poll that fails leaves its last data shown. */
export function Loaded({ request, waiting, onAnswer, children }) {
  if (request.pending) return html`<${Waiting}>${waiting}<//>`;
  if (!request.data) return html`<${RequestFailure} request=${request} onAnswer=${onAnswer} />`;
  const lost = html`
    <p class="notice toast" role="status">The service does not answer. Trying again…</p>
  `;
  return [children(request.data), request.error && lost];
}

/** How an action went. Its result is a sentence. `children` are buttons beside its error. */
export function Outcome({ action: { pending, error, result }, waiting, onAnswer, children }) {
  if (pending) return waiting && html`<${Waiting}>${waiting}<//>`;
  if (error) return html`<${Failure} error=${error} onAnswer=${onAnswer}>${children}<//>`;
  return result && html`<p class="notice done" role="status">${result}</p>`;
}
