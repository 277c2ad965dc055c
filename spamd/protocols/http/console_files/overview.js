import { follow } from "./address.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { CLOCK, DAY, capital, card, compact, element, facts, moment, number, sum } from "./dom.js";
import { Panel } from "./panel.js";

const VERDICTS = ["ham", "unsure", "spam"];
const LEVELS = { problem: "Problem", todo: "To do", fine: "All well" };
const panel = new Panel("overview", { live: true });
const period = () => panel.section.querySelector("input:checked")?.value;

export function show() {
  return panel.load(async () => {
    const status = await get("status");
    const scanned = (name) => sum(VERDICTS.flatMap((verdict) => status.timeline[name].counts[verdict]));
    const fitting = scanned("hour") === scanned("week") ? "hour" : scanned("day") ? "day" : "week";
    if (!period()) panel.section.querySelector(`input[value=${fitting}]`).checked = true;
    const span = status.timeline[period()];
    return [
      status.shadow && element("p.card", {},
        "This is a trial: spamd only watches, until you apply ", element("code", {}, "spamd setup live"), "."),
      readiness(status),
      tiles(span.counts),
      element("div.charts", {},
        card("Traffic", `Last ${period()}`, overTime(span, "Traffic", "No mail was scanned in this period.",
          VERDICTS.map((kind) => [kind, kind, capital(kind)]))),
        card("Scores", `Last ${period()}`, scores(status, span)),
        card("Corrections", `Last ${period()}`, overTime(span, "Corrections", "No verdict from this period has been corrected.",
          [["lost_ham", "ham", "Lost ham"], ["missed_spam", "spam", "Missed spam"]])),
        card("This node", `spamd ${status.version}`, thisNode(status))),
    ];
  });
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
  const figure = (count) => (count < 1e6 ? number : compact)(count);
  const share = (verdict) => (scanned ? `${((100 * total(verdict)) / scanned).toFixed(1)}% of the mail` : "–");
  const tile = ([name, value, note]) =>
    element("div.card", {}, element("dt", {}, name), element("dd.figure", {}, value), element("dd.muted", {}, note));
  return element("dl.tiles", {}, [
    ["Scanned", figure(scanned), `in the last ${period()}`],
    ...VERDICTS.map((verdict) => [capital(verdict), figure(total(verdict)), share(verdict)]),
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

function scores({ scores: bands, thresholds }, { counts }) {
  const [lowest, highest] = [bands[0].high, bands.at(-1).low];
  const width = bands[1].high - lowest;
  // A threshold beyond the scale stands in the middle of the open-ended band.
  const place = (score) => (1 + (Math.min(score, highest + width / 2) - lowest) / width) / bands.length;
  const label = ({ low, high }) =>
    low === null ? `below ${high}` : high === null ? `${low} or more` : `${low} to ${(high - 0.1).toFixed(1)}`;
  const counted = (kind) => ({ verdict }, index) => (verdict === kind ? sum(counts[`score_band_${index}`]) : 0);
  return chart({
    title: "Scores",
    heading: "Points",
    labels: bands.map(label),
    series: VERDICTS.map((kind) => ({ kind, name: capital(kind), values: bands.map(counted(kind)) })),
    ticks: bands
      .filter(({ high }) => high !== null && high % 10 === 0)
      .map(({ high }) => ({ at: place(high), text: `${high}` })),
    marks: Object.entries(thresholds)
      .filter(([, score]) => score !== null)
      .map(([name, score]) => ({ at: place(score), text: `${name} ≥ ${score}` })),
    nothing: "There are no scores in this period.",
  });
}

function byCause(counts) {
  const present = Object.entries(counts).filter(([, count]) => count);
  return present.map(([cause, count]) => `${number(count)} ${cause.replace("_", " ")}`).join(", ") || "None";
}

function thisNode(status) {
  const isShared = status.store === "postgresql";
  return facts([
    ["Last lesson", status.last_feedback ? moment(status.last_feedback) : "None yet"],
    ["Last sweep", status.sweep && moment(status.sweep.time)],
    ["Users who teach", number(status.users)],
    ["Mean scan time", status.mean_scan_seconds ? `${(status.mean_scan_seconds * 1000).toFixed(2)} ms` : "–"],
    ["Unscanned", byCause(status.unscanned)],
    ["Errors", byCause(status.errors)],
    ["Store", `${isShared ? "PostgreSQL" : "SQLite"}, ${(status.store_bytes / 1e6).toFixed(1)} MB on this node`],
    ["Journal lag", isShared && `${status.lag_seconds.toFixed(1)} s`],
    ["Token table", `${(100 * status.table_fill).toFixed(1)}% full`],
    ["Digest", element("code", {}, status.digest)],
  ]);
}

follow(panel.form, show);
