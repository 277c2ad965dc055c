import { get } from "./api.js";
import { chart } from "./chart.js";
import { CLOCK, DAY, capital, card, compact, counted, element, moment, number, sum } from "./dom.js";
import { Panel } from "./panel.js";

const REFRESH_MILLISECONDS = 10_000;
const VERDICTS = ["ham", "unsure", "spam"];
const LEVELS = { problem: "Problem", todo: "To do", fine: "All well" };
const panel = new Panel("overview");
const period = () => panel.section.querySelector("input:checked")?.value;

export function show(options) {
  return panel.load(async () => {
    const status = await get("status");
    const fitting = status.now - status.started < 3600 ? "hour" : "day";
    if (!period()) panel.section.querySelector(`input[value=${fitting}]`).checked = true;
    const span = status.timeline[period()];
    return [
      readiness(status),
      tiles(span.counts),
      element("div.charts", {},
        card("Traffic", `Last ${period()}`, overTime(span, "Traffic", "No mail was scanned in this period.",
          VERDICTS.map((kind) => [kind, kind, capital(kind)]))),
        card("Scores", `Since ${moment(status.started)}`, scores(status)),
        card("Corrections", `Last ${period()}`, overTime(span, "Corrections", "No verdict was corrected in this period.",
          [["lost_ham", "ham", "Lost ham"], ["missed_spam", "spam", "Missed spam"]])),
        card("This node", `spamd ${status.version}`, facts(status))),
    ];
  }, options);
}

function readiness({ ready, lessons, advice }) {
  const item = ({ level, text, commands }) =>
    element(`li.${level}`, {},
      element("span.badge", {}, LEVELS[level]),
      element("div", {}, element("p", {}, text), commands.map((command) => element("code", {}, command))));
  const taught = `${number(lessons.ham)} ham and ${number(lessons.spam)} spam lessons`;
  return card(ready ? "The model is ready" : "The model is not ready", taught, element("ul.advice", {}, advice.map(item)));
}

function tiles(counts) {
  const total = (...names) => sum(names.flatMap((name) => counts[name]));
  const scanned = total(...VERDICTS);
  const share = scanned ? `${((100 * total("spam")) / scanned).toFixed(1)}%` : "–";
  const tile = ([name, value, note]) =>
    element("div.card", {}, element("dt", {}, name), element("dd.figure", {}, value), element("dd.muted", {}, note));
  return element("dl.tiles", {}, [
    ["Scanned", (scanned < 1e6 ? number : compact)(scanned), `in the last ${period()}`],
    ["Spam", share, counted(total("spam"), "message")],
    ["Lost ham", number(total("lost_ham")), "good mail called spam"],
    ["Missed spam", number(total("missed_spam")), "spam that got through"],
  ].map(tile));
}

function overTime({ start, step, counts }, title, nothing, kinds) {
  const times = counts.ham.map((_, index) => start + index * step);
  const format = period() === "week" ? DAY : CLOCK;
  const ticks = times
    .map((time, index) => ({ at: index / times.length, text: moment(time, format) }))
    .filter((_, index) => index % (times.length / 4) === 1);
  const series = kinds.map(([key, kind, name]) => ({ kind, name, values: counts[key] }));
  return chart({ title, heading: "From", labels: times.map((time) => moment(time)), series, ticks, nothing });
}

function scores({ scores: bands, thresholds }) {
  const [lowest, highest] = [bands[0].high, bands.at(-1).low];
  const width = bands[1].high - lowest;
  // A threshold beyond the scale stands in the middle of the open-ended band.
  const place = (score) => (1 + (Math.min(score, highest + width / 2) - lowest) / width) / bands.length;
  const label = ({ low, high }) =>
    low === null ? `below ${high}` : high === null ? `${low} or more` : `${low} to ${(high - 0.1).toFixed(1)}`;
  return chart({
    title: "Scores",
    heading: "Points",
    labels: bands.map(label),
    series: VERDICTS.map((kind) => (
      { kind, name: capital(kind), values: bands.map(({ verdict, count }) => (verdict === kind ? count : 0)) })),
    ticks: bands
      .filter(({ high }) => high !== null && high % 10 === 0)
      .map(({ high }) => ({ at: place(high), text: `${high}` })),
    marks: Object.entries(thresholds)
      .filter(([, score]) => score !== null)
      .map(([name, score]) => ({ at: place(score), text: `${name} ≥ ${score}` })),
    nothing: "Scores appear here once mail is scanned.",
  });
}

function byCause(counts) {
  const present = Object.entries(counts).filter(([, count]) => count);
  return present.map(([cause, count]) => `${number(count)} ${cause.replace("_", " ")}`).join(", ") || "None";
}

function facts(status) {
  const isShared = status.store === "postgresql";
  const rows = [
    ["Last lesson", status.last_feedback ? moment(status.last_feedback) : "None yet"],
    ["Users who teach", number(status.users)],
    ["Mean scan time", status.mean_scan_seconds ? `${(status.mean_scan_seconds * 1000).toFixed(2)} ms` : "–"],
    ["Unscanned", byCause(status.unscanned)],
    ["Errors", byCause(status.errors)],
    ["Store", `${isShared ? "PostgreSQL" : "SQLite"}, ${(status.store_bytes / 1e6).toFixed(1)} MB on this node`],
    isShared && ["Journal lag", `${status.lag_seconds.toFixed(1)} s`],
    ["Token table", `${(100 * status.table_fill).toFixed(1)}% full`],
    ["Digest", element("code", {}, status.digest)],
  ];
  return element("dl.facts", {},
    rows.filter(Boolean).map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

panel.section.querySelector("fieldset").addEventListener("change", () => show());
setInterval(() => {
  const isInUse = panel.result.querySelector(":focus-visible, details[open]") || !getSelection().isCollapsed;
  if (!panel.section.hidden && !document.hidden && !isInUse) show({ quietly: true });
}, REFRESH_MILLISECONDS);
