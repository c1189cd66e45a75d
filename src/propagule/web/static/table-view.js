// "How the table was read": its first rows, and a menu for each column that the command wants.

import { element } from "./workbench.js";

const UNUSED = " (not used)";

/** The renames after the user has said that `column` is under `heading`, or under none. */
export function rematch(renames, column, heading, headings) {
  const changed = new Map(Object.entries(renames));
  // Whatever stood for the column, or bears its name, must make way.
  for (const other of headings) {
    const inTheWay = changed.has(other) ? changed.get(other) === column.name : [column.heading, column.name].includes(other);
    if (inTheWay) changed.set(other, other + UNUSED);
  }
  if (heading) changed.set(heading, column.name);
  return Object.fromEntries([...changed].filter(([old, name]) => old !== name));
}

function matchRow(slot, column, table, onMatch) {
  const lacking = column.required && !column.heading;
  const menu = element(
    "select",
    { "aria-label": `Your column for ${column.name}`, id: `${slot}/${column.name}`, "aria-invalid": lacking && "true" },
    new Option(column.required ? "Choose…" : "None", ""),
    table.headings.map((heading) => new Option(heading, heading)),
  );
  menu.value = column.heading ?? "";
  menu.addEventListener("change", () => onMatch(column, menu.value));
  const found = lacking ? `Needed: ${column.kind}` : column.found || (column.heading ? "" : `Not matched (${column.kind})`);
  return element("tr", {}, element("th", { scope: "row" }, column.name), element("td", {}, menu), element("td", { class: "hint" }, found));
}

const headRow = (names) => element("thead", {}, element("tr", {}, names.map((name) => element("th", { scope: "col" }, name))));

/** `obstacle` is what stopped the command, if anything did, before it had asked for these columns. */
export function tableView(slot, table, onMatch, obstacle) {
  const rows = table.rows.map(([number, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, String(number)), cells.map((cell) => element("td", {}, cell))),
  );
  const sheet = element("table", { class: "sheet" }, headRow(["Row", ...table.headings]), element("tbody", {}, rows));
  const matches = table.columns.map((column) => matchRow(slot, column, table, onMatch));
  return [
    element("p", { class: "hint" }, table.layout),
    element("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": "The first rows" }, sheet),
    matches.length
      ? element("table", { class: "matches" }, headRow(["Column wanted", "Your column", "Read as"]), element("tbody", {}, matches))
      : obstacle && element("p", { class: "hint" }, `Its columns can be matched once this is settled: ${obstacle}`),
  ];
}
