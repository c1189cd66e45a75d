// The scouting page: fields, their bouts and the decision. It also works with no server.
import { scoutingChart } from "./scouting-chart.js";
import { decide, Refusal } from "./scouting-rule.js";
import { api, byId, element, fill, on } from "./workbench.js";

const plan = JSON.parse(byId("plan").textContent);
const MOST_CELLS = 200;
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

// A bout keeps its counts as typed, with "" for a blank. If `inspected` is not null, its one count is their total.
const newField = (name) => ({ name, bouts: [], draft: null, correction: null });
let book = plan.entries ?? { fields: [newField("Field 1")], current: 0, updated: 0 };
const field = () => book.fields[book.current];
const entry = () => field().correction?.bout ?? field().draft;
const isBlank = (bout) => bout.counts.every((count) => count === "");

function load() {
  const kept = JSON.parse(localStorage.getItem(plan.key));
  if (kept?.updated > book.updated) book = kept;
}

function keep() {
  book.updated = Math.max(Date.now(), book.updated + 1);
  localStorage.setItem(plan.key, JSON.stringify(book));
}

function withStorage(action) {
  try {
    action();
  } catch {
    if (!plan.address) fill("unsaved", "This browser does not let the page keep your entries. Export them before you close it.");
  }
}

// The workbench has a new address at each start, and so new storage in the browser. Its folder keeps a copy.
function save() {
  withStorage(keep);
  if (!plan.address) return;
  api(plan.address, book).then(
    () => fill("unsaved"),
    (error) => fill("unsaved", `The latest entries are kept only in this browser. Export them. ${error.message}`),
  );
}

const sizeOf = (bout) => Number(bout.inspected ?? plan.items);
const rowsOf = (bout) => bout.counts.filter((count) => count !== "").map((count) => [Number(count), sizeOf(bout)]);

function outcome(bouts) {
  try {
    return decide(plan, bouts.map(rowsOf));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { decision: "refused", refusal: error, checks: [], units: 0, boutsUsed: bouts.length };
  }
}

const boutName = (index) => (plan.seasonal ? plan.bouts[index].label : `Bout ${index + 1}`);
const seasonOver = () => plan.seasonal && field().bouts.length >= plan.bouts.length;
const nextLine = (result) => (plan.seasonal ? plan.lines[field().bouts.length] : plan.lines.find(([units]) => units > result.units));

function moreUnits(result) {
  if (plan.rule.kind === "numbers") return nextLine(result)[0] - result.units;
  return plan.rule.kind === "lines" ? Math.min(plan.boutSize, plan.maxUnits - result.units) : plan.boutSize;
}

function blankBout(total) {
  const result = outcome(field().bouts);
  const size = result.decision === "continue" ? moreUnits(result) : plan.boutSize;
  if (total) return { counts: [""], inspected: String(size) };
  return { counts: Array(Math.min(size, plan.boutSize, MOST_CELLS)).fill(""), inspected: null };
}

function advice(result) {
  if (result.refusal) return ["No decision", `${boutName(result.refusal.bout)}: ${result.refusal.message}`];
  const last = result.checks.at(-1);
  const points = plan.weighted && last && !last.weighed ? `, worth ${counted(last.value, "point")}` : "";
  const found = `${number(result.total)} ${plan.proportion ? "infested" : "counted"} in ${counted(result.units, plan.unit)}${points}.`;
  if (result.decision !== "continue") {
    const later = field().bouts.slice(result.boutsUsed).some((bout) => !isBlank(bout));
    const unused = "Later bouts are not used, and the density may have changed. Start a new field to test them afresh.";
    return [capital(plan.actions[result.decision]), `Stop sampling: ${found}`, later && unused];
  }
  if (seasonOver()) return ["Undecided at the end of the season", `${found} Undecided does not mean safe.`];
  const more = moreUnits(result);
  const take = plan.seasonal ? `${counted(more, "sample")} at the next bout` : counted(more, result.units ? "more sample" : "sample");
  const stricter = plan.rule.kind === "season" && last?.weighed;
  return [
    `Take ${take}`,
    result.units ? `No decision yet: ${found}` : "No counts yet.",
    stricter ? "A bout was missed or of another size, so a stricter rule now applies." : nextStop(nextLine(result)),
  ];
}

function nextStop(line) {
  if (!line) return null;
  const [units, below, above] = line;
  const ways = [
    below !== null && `${plan.actions.below} at ${number(below)} or under`,
    above !== null && `${plan.actions.above} at ${number(above)} or over`,
  ].filter(Boolean);
  return ways.length ? `${plan.weighted ? "Points" : "Count"} after ${counted(units, plan.unit)}: ${ways.join("; ")}.` : null;
}

function showDecision(result) {
  const [headline, ...details] = advice(result);
  byId("decision").dataset.decision = result.decision;
  fill("decision", element("strong", {}, headline), details.filter(Boolean).map((text) => element("p", {}, text)));
  fill("course", scoutingChart(plan, result.checks, byId("course").clientWidth));
}

function numberBox(id, label, value, take) {
  const box = element("input", { id, value, inputmode: "numeric", autocomplete: "off", enterkeyhint: "next", "aria-describedby": "entry-fault" });
  box.addEventListener("input", () => {
    take(box.value.normalize("NFKC").trim());
    save();
  });
  return element("label", {}, element("span", {}, label), box);
}

function showEntry() {
  const { bouts, correction } = field();
  field().draft ??= blankBout(bouts.length ? bouts.at(-1).inspected !== null : plan.totalsFirst);
  const bout = entry();
  const total = bout.inspected !== null;
  byId("entry").hidden = seasonOver() && !correction;
  if (byId("entry").hidden) return;
  fill("entry-title", correction ? `Correct: ${boutName(correction.index)}` : boutName(bouts.length));
  fill("entry-hint", total ? plan.hints.total : plan.hints.each);
  fill("entry-fault");
  const label = (i) => (total ? (plan.proportion ? "Infested" : "Total count") : `${capital(plan.unit)} ${i + 1}`);
  fill(
    "cells",
    bout.counts.map((count, i) => numberBox(`count-${i}`, label(i), count, (text) => (bout.counts[i] = text))),
    total && numberBox("inspected", "Units inspected", bout.inspected, (text) => (bout.inspected = text)),
  );
  byId("cells").classList.toggle("total", total);
  fill("layout", total ? "Enter each unit" : "Enter one total");
  fill("record", correction ? "Save correction" : "Record bout");
  byId("add-unit").hidden = total;
  byId("missed").hidden = !plan.seasonal || Boolean(correction);
  byId("cancel").hidden = byId("remove").hidden = !correction;
}

function showBouts(result) {
  const items = field().bouts.map((bout, index) => {
    const blanks = bout.counts.filter((count) => count === "").length;
    const typed = bout.counts.map((count) => count || "–").join(", ");
    const counts = isBlank(bout) ? "Missed" : bout.inspected === null ? typed : `${typed} in ${counted(sizeOf(bout), "unit")}`;
    const remarks = [
      bout.date,
      blanks && !isBlank(bout) && `${counted(blanks, "blank")} left out`,
      index >= result.boutsUsed && "after the decision",
    ];
    return element(
      "li",
      {},
      element("div", {}, element("b", {}, boutName(index)), element("span", {}, counts), element("small", {}, remarks.filter(Boolean).join(" · "))),
      element("button", { type: "button", "aria-label": `Correct ${boutName(index)}`, onclick: () => correct(index) }, "Correct"),
    );
  });
  fill("bouts", items.length ? items : element("li", {}, element("small", {}, "None yet.")));
}

function showFields() {
  fill("field", book.fields.map((each, i) => element("option", { value: i, selected: i === book.current }, each.name)));
  byId("export").disabled = !book.fields.some((each) => each.bouts.some((bout) => !isBlank(bout)));
}

function show() {
  const result = outcome(field().bouts);
  byId("field-name").value = field().name;
  fill("name-fault");
  showFields();
  showDecision(result);
  showEntry();
  showBouts(result);
}

function changed(focus) {
  show();
  save();
  if (focus) byId(focus).focus();
}

function correct(index) {
  field().correction = { index, bout: structuredClone(field().bouts[index]) };
  changed("count-0");
}

// Pairs of a box's id and what is wrong in it.
function faultsOf(bout) {
  const whole = (text) => /^\d{1,12}$/.test(text);
  if (isBlank(bout)) return [["count-0", "Enter at least one count. A blank is not a zero: type 0 where you found none."]];
  if (bout.inspected !== null && !(whole(bout.inspected) && sizeOf(bout) > 0)) {
    return [["inspected", "Give the units inspected as a whole number, from 1 up."]];
  }
  return bout.counts.flatMap((count, i) => {
    const place = bout.inspected === null ? `${capital(plan.unit)} ${i + 1}: ` : "";
    if (count !== "" && !whole(count)) return [[`count-${i}`, `${place}"${count}" is not a count. Give a whole number from 0 up.`]];
    const tooMany = plan.proportion && Number(count) > sizeOf(bout);
    return tooMany ? [[`count-${i}`, `${place}${count} infested is more than the ${sizeOf(bout)} inspected.`]] : [];
  });
}

function showFaults(faults) {
  for (const box of byId("cells").querySelectorAll("input")) box.ariaInvalid = String(faults.some(([id]) => id === box.id));
  fill("entry-fault", faults.map(([, text]) => element("p", {}, text)));
  byId(faults[0][0]).focus();
}

function record(bout) {
  const index = field().correction?.index ?? field().bouts.length;
  const now = new Date();
  const bouts = [...field().bouts];
  const today = new Date(now - now.getTimezoneOffset() * 60000).toISOString().slice(0, 10);
  bouts[index] = { ...bout, date: bout.date || today };
  const { refusal } = outcome(bouts);
  if (refusal?.bout === index) return showFaults([["count-0", refusal.message]]);
  replaceBouts(bouts);
}

function replaceBouts(bouts) {
  // A bout that was being typed outlasts the correction of another.
  const draft = field().correction && !isBlank(field().draft) ? field().draft : null;
  Object.assign(field(), { bouts, draft, correction: null });
  changed("decision");
}

function removeBout() {
  const { bouts, correction } = field();
  if (!confirm(`Delete the counts of ${boutName(correction.index)}?`)) return;
  // In a season, later bouts keep their own thresholds.
  const keepsPlace = plan.seasonal && correction.index < bouts.length - 1;
  const left = [...bouts];
  left.splice(correction.index, 1, ...(keepsPlace ? [{ ...correction.bout, counts: correction.bout.counts.map(() => "") }] : []));
  replaceBouts(left);
}

function switchLayout() {
  const bout = entry();
  if (!isBlank(bout) && !confirm("This clears the counts typed for this bout. Go on?")) return;
  Object.assign(bout, blankBout(bout.inspected === null));
  changed("count-0");
}

function rename() {
  const name = byId("field-name").value.normalize("NFC").replace(/\s+/g, " ").trim();
  const taken = book.fields.some((other) => other !== field() && other.name.toLowerCase() === name.toLowerCase());
  const fault = !name ? "Give the field a name." : taken ? "Another field has this name. Choose a new one." : "";
  fill("name-fault", fault);
  if (fault) return;
  field().name = name;
  showFields();
  save();
}

function addField() {
  let count = book.fields.length + 1;
  while (book.fields.some((each) => each.name.toLowerCase() === `field ${count}`)) count++;
  book.current = book.fields.push(newField(`Field ${count}`)) - 1;
  changed("field-name");
  byId("field-name").select();
}

function removeField() {
  if (!confirm(`Delete ${field().name} and all its counts?`)) return;
  book.fields.splice(book.current, 1);
  Object.assign(book, { fields: book.fields.length ? book.fields : [newField("Field 1")], current: 0 });
  changed("field");
}

function exportTable() {
  // The apostrophe keeps a spreadsheet from running a name as a formula.
  const text = (name) => `"${(/^[=+\-@](?![\d.,]*$)/.test(name) ? `'${name}` : name).replaceAll('"', '""')}"`;
  const rows = book.fields.flatMap(({ name, bouts }) =>
    bouts.flatMap((bout, index) => {
      const place = [text(name), plan.seasonal ? text(plan.bouts[index].name) : index + 1, bout.date];
      return bout.counts.map((count) => [...place, count, count === "" ? "" : sizeOf(bout)].join(","));
    }),
  );
  const table = new Blob(["\ufeff", ["field,bout,date,count,inspected", ...rows, ""].join("\r\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: "scouting.csv" }).click();
}

on("entry", "submit", (event) => {
  event.preventDefault();
  const faults = faultsOf(entry());
  if (faults.length) showFaults(faults);
  else record(entry());
});
// Enter moves on, so that a bout is never recorded half typed.
on("cells", "keydown", (event) => {
  const next = event.target.closest("label").nextElementSibling;
  if (event.key !== "Enter" || !next) return;
  event.preventDefault();
  next.control.focus();
});
on("add-unit", "click", () => changed(`count-${entry().counts.push("") - 1}`));
on("layout", "click", switchLayout);
on("missed", "click", () => {
  if (isBlank(entry())) record(entry());
  else showFaults([["count-0", "This bout has counts. Record it, or clear them first."]]);
});
on("cancel", "click", () => replaceBouts(field().bouts));
on("remove", "click", removeBout);
on("field", "change", (event) => {
  book.current = Number(event.target.value);
  changed();
});
on("field-name", "input", rename);
on("add-field", "click", addField);
on("remove-field", "click", removeField);
on("export", "click", exportTable);
addEventListener("resize", () => fill("course", scoutingChart(plan, outcome(field().bouts).checks, byId("course").clientWidth)));
// Another tab with the same plan must not be overwritten by this one's older entries.
addEventListener("storage", (event) => {
  if (event.key !== plan.key) return;
  load();
  show();
});

withStorage(load);
show();
