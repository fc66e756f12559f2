// Charts that are drawn here, so that they can follow a training, a slider or an uploaded file.

import * as format from "../format.js";
import { html, useLayoutEffect, useRef, useState } from "../html.js";

const MARGIN = { left: 58, right: 18, top: 10, bottom: 40 };
const MOST_POINTS = 2000;
const MOST_DOTS = 30;
const WIDEST_COLUMN = 24;

/** Round numbers that span `low` to `high`. */
function ticks(low, high) {
  const span = high - low || Math.abs(high) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const step = power * [1, 2, 5, 10].find((factor) => span / (factor * power) <= 5.001);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil((low + span) / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** An axis's ticks, and its values to pixels and back. One of `counts` ends at its data. */
function scale({ from, to, counts }, values, start, end) {
  let [low, high] = [from ?? Math.min(...values), to ?? Math.max(...values)];
  let marks = ticks(low, high);
  if (counts)
    marks = [low, ...marks.filter((one) => Number.isInteger(one) && one > low && one <= high)];
  else [low, high] = [marks[0], marks.at(-1)];
  const pixels = (end - start) / (high - low || 1);
  return {
    marks,
    place: (value) => start + (value - low) * pixels,
    at: (pixel) => low + (pixel - start) / pixels,
  };
}

function useWidth() {
  const [width, setWidth] = useState(0);
  const ref = useRef();
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, width];
}

function thinned(points) {
  const stride = Math.ceil(points.length / MOST_POINTS);
  return points.filter((_, index) => index % stride === 0 || index === points.length - 1);
}

/**
 * `series` are {kind, label, points, columns}, where `kind` is a CSS class, and `columns` draws
 * those in place of a line. The axes `x` and `y` are {label, show, from, to, counts}. `onPick` gets
 * the x under a pressed pointer.
 */
export function LineChart({ label, series, x, y, height = 280, cursor, onPick }) {
  const [ref, width] = useWidth();
  const lines = series.map((one) => ({ ...one, points: thinned(one.points) }));
  const points = lines.flatMap((one) => one.points);
  const [left, right, top, bottom] = [
    MARGIN.left,
    width - MARGIN.right,
    MARGIN.top,
    height - MARGIN.bottom,
  ];
  const across = scale(
    x,
    points.map(([value]) => value),
    left,
    right,
  );
  const up = scale(
    y,
    points.map(([, value]) => value),
    bottom,
    top,
  );
  const [showX, showY] = [x.show ?? format.compact, y.show ?? format.compact];
  const pick = (event) => event.buttons && onPick?.(across.at(event.offsetX));

  function line({ kind, points, columns }) {
    const places = points.map(([one, other]) => [across.place(one), up.place(other)]);
    if (columns) {
      const thickness = Math.min(0.8 * (across.place(1) - across.place(0)), WIDEST_COLUMN);
      const column = ([at, end]) => `M${at},${bottom}V${Math.min(end, bottom - 2)}`;
      return html`<path class="${kind} columns" stroke-width=${thickness}
        d=${places.map(column).join("")} />`;
    }
    const hasDots = kind !== "diagonal" && places.length <= MOST_DOTS;
    return html`
      <path class=${kind} d="M${places.join("L")}" />
      ${hasDots && places.map(([cx, cy]) => html`<circle class=${kind} cx=${cx} cy=${cy} r="3" />`)}
    `;
  }

  const drawing = () => html`
    ${up.marks.map(
      (mark) => html`
        <line class="gridline" x1=${left} x2=${right} y1=${up.place(mark)} y2=${up.place(mark)} />
        <text x=${left - 6} y=${up.place(mark) + 4} text-anchor="end">${showY(mark)}</text>
      `,
    )}
    ${across.marks.map(
      (mark) => html`<text x=${across.place(mark)} y=${bottom + 17}
      text-anchor="middle">${showX(mark)}</text>`,
    )}
    <text x=${(left + right) / 2} y=${height - 4} text-anchor="middle">${x.label}</text>
    <text transform="translate(11 ${(top + bottom) / 2}) rotate(-90)" text-anchor="middle">
      ${y.label}
    </text>
    ${lines.map(line)}
    ${
      cursor &&
      html`
      <line class="cursor" x1=${across.place(cursor)} x2=${across.place(cursor)} y1=${top}
        y2=${bottom} />
    `
    }
  `;

  return html`
    <div class="chart" ref=${ref}>
      <div class="row">
        ${series.map(
          (one) => one.label && html`<span class="hint key ${one.kind}">${one.label}</span>`,
        )}
      </div>
      <svg role="img" aria-label=${label} height=${height} onPointerDown=${pick}
        onPointerMove=${pick}>
        ${width > 0 && drawing()}
      </svg>
    </div>
  `;
}

/** Bars from a common zero. They fill the width between the extremes, or up to `top`. */
export function Bars({ pairs, show, top = 0 }) {
  const values = pairs.map(([, value]) => value);
  const low = Math.min(0, ...values);
  const share = (length) => `${(100 * length) / (Math.max(top, ...values) - low || 1)}%`;
  function bar([name, value]) {
    const style = { marginLeft: share(Math.min(value, 0) - low), width: share(Math.abs(value)) };
    return html`
      <span>${name}</span>
      <div><div class=${value < 0 ? "bar negative" : "bar"} style=${style} /></div>
      <span>${show(value)}</span>
    `;
  }
  return html`<div class="bars">${pairs.map(bar)}</div>`;
}
