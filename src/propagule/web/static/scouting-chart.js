// A field's course between the stop lines.
import { svg } from "./workbench.js";
import { decide } from "./scouting-rule.js";

export function scoutingChart(plan, checks, width) {
  // Where there are no stop numbers, the weight of evidence is drawn bout by bout.
  const byBout = !plan.lines.length || (plan.seasonal && checks.some((check) => check.weighed));
  const [height, left, right, top, bottom] = [Math.min(320, width * 0.72), 52, 14, 12, 42];

  // Rows of [x, below, above], and the field's own [x, value].
  let rows, course;
  if (byBout) {
    const used = checks.filter((check) => check.weighed);
    const { below, above } = used[0] ?? decide(plan, [[]]).checks[0];
    const end = plan.seasonal ? plan.bouts.length : Math.max(8, checks.length + 2);
    rows = [0, end].map((x) => [x, Math.abs(below) < 1e100 ? below : null, Math.abs(above) < 1e100 ? above : null]);
    course = used.map((check) => [check.bout + 1, check.value]);
  } else {
    // Only the stretch near the field is drawn, or the gap between the lines would be too thin to read.
    const bothLines = plan.lines.find((row) => !row.includes(null)) ?? plan.lines.at(-1);
    const reach = 1.6 * Math.max(bothLines[0], 2 * plan.boutSize, checks.at(-1)?.units ?? 0);
    const shown = plan.lines.filter((row, i) => plan.seasonal || i < 2 || plan.lines[i - 1][0] < reach);
    rows = shown.map(([units, below, above], i) => [plan.seasonal ? i + 1 : units, below, above]);
    course = [[0, 0], ...checks.map((check) => (plan.seasonal ? [check.bout + 1, check.value] : [check.units, check.total]))];
  }

  const limits = rows.flatMap((row) => row.slice(1)).filter((value) => value !== null);
  const span = Math.max(1, ...limits.map(Math.abs));
  const highest = byBout ? 1.5 * span : 1.12 * Math.max(span, Math.min(2 * span, course.at(-1)[1]));
  const lowest = byBout ? -highest : 0;
  const last = Math.max(rows.at(-1)[0], course.at(-1)?.[0] ?? 0);
  const x = (value) => left + ((width - left - right) * value) / last;
  const y = (value) => top + ((height - top - bottom) * (highest - Math.min(Math.max(value, lowest), highest))) / (highest - lowest);
  const points = (pairs) => pairs.map(([across, up]) => `${x(across)},${y(up)}`).join(" ");

  function ticks(from, to) {
    const power = 10 ** Math.floor(Math.log10((to - from) / 5));
    const step = Math.max(1, [1, 2, 5, 10].map((each) => each * power).find((each) => (to - from) / each <= 6));
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
  }

  function zone(side, column, edge) {
    const line = rows.filter((row) => row[column] !== null).map((row) => [row[0], row[column]]);
    if (!line.length) return null;
    return [
      svg("polygon", { class: `zone ${side}`, points: points([[line[0][0], edge], ...line, [line.at(-1)[0], edge]]) }),
      svg("polyline", { class: `stop ${side}`, points: points(line) }),
    ];
  }

  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
  const text = (attributes, words) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  const measure = byBout ? "Weight of evidence" : plan.weighted ? "Points so far" : "Count so far";
  const along = byBout || plan.seasonal ? "Bout" : `${plan.unit[0].toUpperCase()}${plan.unit.slice(1)}s inspected`;
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${measure}, between the stop lines` },
    zone("below", 1, lowest),
    zone("above", 2, highest),
    ticks(lowest, highest).map((tick) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      text({ x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, short(tick + 0)),
    ]),
    ticks(0, last).map((tick) => text({ x: x(tick), y: height - bottom + 17 }, short(tick))),
    text({ x: (left + width - right) / 2, y: height - 5 }, along),
    text({ transform: `translate(12 ${(top + height - bottom) / 2}) rotate(-90)` }, measure),
    svg("polyline", { class: "course", points: points(course) }),
    course.filter(([across]) => across > 0).map(([across, up]) => svg("circle", { cx: x(across), cy: y(up), r: 4 })),
  );
}
