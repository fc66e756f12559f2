// How a shadow version did on the live version's rows.

import { link } from "../../api.js";
import { Card, Figures, Hint } from "../../components/basics.js";
import { Loaded } from "../../components/notices.js";
import * as format from "../../format.js";
import { html } from "../../html.js";
import { aliasRef } from "../aliases.js";
import { useReport } from "./report.js";

const hasShadowed = ({ shadow }) => shadow?.n_rows > 0 || shadow?.n_failed > 0;

const totals = ({ shadow }) => [
  ["Rows shadowed", format.number(shadow.n_rows)],
  shadow.agreement != null && ["Same answer as live", format.percent(shadow.agreement)],
  shadow.mean_difference != null && [
    "Mean difference from live",
    format.number(shadow.mean_difference),
  ],
  shadow.n_failed > 0 && ["Rows that it would refuse", format.number(shadow.n_failed)],
];

/** For a version that has been a shadow itself. */
export const OwnShadowCard = ({ report }) =>
  hasShadowed(report) &&
  html`<${Card} title="As a shadow"><${Figures} pairs=${totals(report).filter(Boolean)} /><//>`;

/** For the live version, whose own report is `live`. */
export function ShadowCard({ alias, hours, live }) {
  const request = useReport(alias.shadow_id, hours);
  function figures(report) {
    if (!hasShadowed(report)) return html`<${Hint}>It has had no rows in this time.<//>`;
    const { realised } = report;
    const measured = format
      .metricsOf([{ metrics: realised }])
      .map(([name, { label, show }]) => [
        `${label} on labels`,
        show(realised[name]),
        live.realised && `${show(live.realised[name])} live`,
      ]);
    const nSkipped = live.shadow?.n_skipped;
    const skipped = nSkipped > 0 && ["Rows skipped under load", format.number(nSkipped)];
    const areOtherRows = realised && live.realised && realised.n_rows !== live.realised.n_rows;
    return html`
      <${Figures} pairs=${[...totals(report), skipped, ...measured].filter(Boolean)} />
      ${areOtherRows && html`<${Hint}>The two had different rows; compare them under Versions.<//>`}
    `;
  }
  const address = link("models", alias.shadow_id, "monitor");
  const open = html`<a href=${address}>Version ${alias.shadow}</a>`;
  return html`
    <${Card} title="The shadow of ${aliasRef(alias)}" aside=${open}>
      <${Loaded} request=${request} waiting="Adding up the shadow's predictions…">${figures}<//>
    <//>
  `;
}
