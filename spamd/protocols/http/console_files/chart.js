// Stacked columns, drawn with plain boxes so that their labels stay readable at any width.

import { compact, element, number, sum, swatch, table } from "./dom.js";

const percent = (part) => `${(100 * part).toFixed(2)}%`;

/** The least round figure that is even, so that the middle line is a whole number too. */
function ceiling(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return [2, 4, 6, 8, 10].map((factor) => factor * power).find((top) => top >= highest);
}

/**
 * series: [{kind, name, values}], with a value for each of `labels`.
 * ticks and marks: [{at, text}], where `at` runs from 0 at the left edge to 1 at the right.
 */
export function chart({ title, heading, labels, series, ticks, marks = [], nothing }) {
  const totals = labels.map((_, index) => sum(series.map(({ values }) => values[index])));
  if (!sum(totals)) return element("p.no-chart.muted", {}, nothing);
  const top = ceiling(Math.max(...totals));

  const column = (label, index) => {
    const present = series.filter(({ values }) => values[index]);
    const tip = [label, ...present.map(({ name, values }) => `${name}: ${number(values[index])}`)].join("\n");
    return element("div.column", { title: tip },
      present.map(({ kind, values }) => element(`div.fill-${kind}`, { "--size": percent(values[index] / top) })));
  };
  const described = series.map(({ name, values }) => `${name} ${number(sum(values))}`).join(", ");
  const rows = labels.map((label, index) => [label, ...series.map(({ values }) => number(values[index]))]);

  return element("div.chart", {},
    element("div.plot", { role: "img", "aria-label": `${title}: ${described}` },
      [0, 0.5, 1].map((part) => element("span.level", { "--at": percent(part) }, compact(top * part))),
      labels.map(column),
      ticks.map(({ at, text }) => element("span.tick", { "--at": percent(at) }, text)),
      // Labels hang to the left, and step down from the right, so that none crosses another's line.
      marks.toSorted((a, b) => b.at - a.at).map(({ at, text }, row) =>
        element("span.mark", { "--at": percent(at), "--row": row }, element("span", {}, text)))),
    element("ul.legend", {}, series.map(({ kind, name }) => element("li", {}, swatch(kind), name))),
    element("details", {},
      element("summary", { "aria-label": `Figures for ${title}` }, "Figures"),
      table("figures", [heading, ...series.map(({ name }) => name)], rows.filter((_, index) => totals[index]))));
}
