// A command's form: its fields, how its tables are read, and its run.

import { fieldBlock } from "./fields.js";
import { follow } from "./progress.js";
import { offerNodes } from "./suggestions.js";
import { rematch, tableView } from "./table-view.js";
import { api, byId, element } from "./workbench.js";

const MS_BEFORE_LOOKING = 200;
const TABLE = /\.(csv|tsv|txt|gz|parquet|pq|xls[xmb]?|ods)$/i;
const content = JSON.parse(byId("content").textContent);
const form = document.querySelector("form");
const [problem, runButton] = ["problem", "run"].map(byId);
const blocks = new Map(content.fields.map((field) => [field.name, fieldBlock(field, content.settings[field.name])]));
const tables = [...blocks.values()].filter(({ field }) => field.kind === "file" && field.shape !== "pairs");
const renames = content.renames;
let looks = 0;
let nextLook;

const isGiven = (value) => value.length !== 0;

function filled() {
  const values = [...blocks].map(([name, block]) => [name, block.read()]);
  return { command: content.command, settings: Object.fromEntries(values.filter(([, value]) => isGiven(value))), renames };
}

function goTo(block) {
  block.node.closest("details")?.setAttribute("open", "");
  block.node.querySelector("select, input:not([hidden]), button").focus({ preventScroll: true });
  block.node.scrollIntoView({ block: "nearest" });
}

function showFaults(faults) {
  for (const [name, block] of blocks) {
    const own = faults.filter((fault) => fault.field === name);
    block.error.replaceChildren(...own.map(faultLine));
    block.node.querySelector("select, input")?.removeAttribute("aria-invalid");
    if (!own.length) continue;
    block.node.querySelector("select, input")?.setAttribute("aria-invalid", "true");
    block.node.closest("details")?.setAttribute("open", "");
  }
  problem.replaceChildren(...faults.filter((fault) => !fault.field).map(faultLine));
}

function faultLine({ message, see = [] }) {
  const links = see.map((name) => blocks.get(name)).map((block) =>
    element("button", { type: "button", class: "small", onclick: () => goTo(block) }, `Go to ${block.field.label}`),
  );
  return element("span", { class: "fault" }, `${message} `, links);
}

function refuse(faults) {
  showFaults(faults);
  const first = [...blocks.values()].find((block) => block.error.hasChildNodes());
  if (first) goTo(first);
  else problem.focus();
}

/** The places of a field's tables, as the server names them. */
function slotsOf(block) {
  const [{ name, shape }, files] = [block.field, [block.read()].flat()];
  return files.flatMap((file, index) => (TABLE.test(file) ? [shape === "one" ? name : `${name}.${index + 1}`] : []));
}

function showTables(block, found, obstacle) {
  const focused = block.view.contains(document.activeElement) && document.activeElement.id;
  const closed = [...block.view.querySelectorAll("details:not([open])")].map(({ dataset }) => dataset.slot);
  const slots = slotsOf(block).filter((slot) => found[slot]);
  const views = slots.map((slot) => {
    const onMatch = (column, heading) => (renames[slot] = rematch(renames[slot] ?? {}, column, heading, found[slot].headings));
    const attributes = { class: "reading", "data-slot": slot, open: !closed.includes(slot) };
    return element("details", attributes, element("summary", {}, "How the table was read"), tableView(slot, found[slot], onMatch, obstacle));
  });
  block.view.replaceChildren(...views);
  block.view.removeAttribute("aria-busy");
  block.headings = slots.flatMap((slot) => found[slot].headings.map((heading) => renames[slot]?.[heading] ?? heading));
  if (focused) byId(focused)?.focus();
}

function offerColumns() {
  const headings = [...new Set(tables.flatMap((block) => block.headings))];
  for (const { columns, read } of [...blocks.values()].filter((block) => block.columns)) {
    columns.replaceChildren(new Option("Pick a column", ""), ...headings.map((heading) => new Option(heading, heading)));
    columns.value = headings.includes(read()) ? read() : "";
    columns.hidden = !headings.length;
  }
}

/** Ask how the tables would be read. Faults in what is filled in so far are shown, but not what is still to come. */
async function look({ keepFaults = false } = {}) {
  const mine = ++looks;
  const given = filled();
  const chosen = tables.filter((block) => slotsOf(block).length);
  for (const { view } of chosen) {
    if (!view.hasChildNodes()) view.append(element("p", { class: "hint", role: "status" }, "Reading the table…"));
    view.setAttribute("aria-busy", "true");
  }
  let found = { tables: {}, faults: [] };
  try {
    if (chosen.length) found = await api("/api/tables", given);
  } catch ({ message }) {
    found.failure = [{ message }];
  }
  if (mine !== looks) return;
  for (const block of tables) showTables(block, found.tables, found.faults[0]?.message);
  offerColumns();
  if (chosen.length && !keepFaults) showFaults(found.failure ?? found.faults.filter(({ field }) => field in given.settings));
}

form.addEventListener("change", ({ target }) => {
  if (target.type === "file") return;
  const block = blocks.get(target.closest("[data-field]").dataset.field);
  if (block.field.name === "network") offerNodes(block.read());
  if (block.view && !block.view.contains(target)) {
    // Another file has other columns.
    for (const slot of Object.keys(renames)) if (slot.split(".")[0] === block.field.name) delete renames[slot];
    showTables(block, {});
  }
  // The fault stays in place but fades, or else the page would shift under a click on its way to Run.
  block.error.querySelectorAll(".fault").forEach((fault) => fault.classList.add("edited"));
  target.removeAttribute("aria-invalid");
  if (runButton.hidden) return;
  looks++;
  clearTimeout(nextLook);
  nextLook = setTimeout(look, MS_BEFORE_LOOKING);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (runButton.hidden) return;
  if (form.querySelector(".drop[aria-busy]")) return refuse([{ message: "A file is still being copied. Run once it is in." }]);
  looks++;
  clearTimeout(nextLook);
  showFaults([]);
  runButton.hidden = true;
  let faults;
  try {
    const { id } = await api("/api/runs", filled());
    // So that Back, or a reload, finds the form as it was filled in.
    history.replaceState(null, "", `?again=${id}`);
    const ending = follow(id);
    document.querySelector("#progress button").focus();
    const news = await ending;
    if (news.status === "refused") faults = news.faults;
    else if (news.status === "cancelled") faults = [{ message: "The run was cancelled. It left no results." }];
    else location.assign(`/runs/${id}`);
  } catch (error) {
    faults = error.details?.faults ?? [{ message: error.message }];
  }
  runButton.hidden = false;
  if (faults) {
    refuse(faults);
    look({ keepFaults: true });
  }
});

for (const block of blocks.values()) {
  const group = form.querySelector(`[data-group=${block.field.group}]`);
  group.append(block.node);
  if (isGiven(block.read())) group.open = true;
}
for (const group of form.querySelectorAll("details")) group.hidden = !group.querySelector(".field");
for (const block of tables) {
  block.view = block.node.appendChild(element("div"));
  block.headings = [];
}
offerNodes(blocks.get("network")?.read());
if (content.faults.length) refuse(content.faults);
look({ keepFaults: true });
