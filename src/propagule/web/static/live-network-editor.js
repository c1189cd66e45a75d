// The dialog that edits one node's table, or the scores that fill it.
import { byId, element, fill, on } from "./workbench.js";

const numberIn = (box) => (box.value === "" ? null : box.valueAsNumber);
const numberBox = (label, value) => element("input", { type: "number", step: "any", "aria-label": label, value });
const boxesOf = (row) => [...row.querySelectorAll("input")];
const bodyRows = () => [...byId("editor-body").querySelectorAll("tbody tr")];
const hint = (text) => text && element("p", { class: "hint" }, text);

function grid(headings, columns, labels, values) {
  const head = [headings.map((text) => element("th", {}, text)), columns.map((text) => element("th", { class: "number" }, text))];
  const rows = labels.map((label, row) =>
    element(
      "tr",
      {},
      label.map((text) => element("th", { scope: "row" }, text)),
      columns.map((text, i) => element("td", { class: "number" }, numberBox([...label, text].join(", "), values[row][i]))),
      element("td", { class: "check" }),
    ),
  );
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head, element("td"))), element("tbody", {}, rows));
  return element("div", { class: "scrolls" }, table);
}

function rowsForm(node, table) {
  const utility = node.kind === "utility";
  const shown = (value) => (value === null || utility ? value : Number((100 * value).toPrecision(6)));
  const form = grid(table.parents, utility ? ["Utility"] : node.labels, table.labels, table.rows.map((row) => row.map(shown)));
  form.addEventListener("input", ({ target }) => {
    const row = target.closest("tr");
    const sum = boxesOf(row).reduce((total, box) => total + numberIn(box), 0);
    row.lastChild.className = "check";
    row.lastChild.textContent = utility ? "" : `Sum: ${Number(sum.toPrecision(6))}`;
  });
  // Only changed rows are sent, so the others keep all their digits.
  const changed = ([, row]) => boxesOf(row).some((box) => box.value !== box.defaultValue || box.value === "");
  return {
    content: [hint(table.remark), !utility && hint("In percent. Each row adds up to 100."), form],
    edit: () => {
      const rows = [...bodyRows().entries()].filter(changed).map(([index, row]) => [index, boxesOf(row).map(numberIn)]);
      return rows.length ? { node: node.name, rows } : null;
    },
  };
}

function scoresForm(node, { scores }) {
  const ends = [...new Set([0, node.states.length - 1])];
  const option = (i) => element("option", { value: node.states[i], selected: node.states[i] === scores.outcome }, node.labels[i]);
  const outcome = element("select", {}, ends.map(option));
  const sigma = numberBox(null, scores.sigma);
  const about = [
    scores.by_combination ? "Each combination has a score." : "A row's score is the sum of its parents' scores.",
    scores.sigma === null ? "The file's own score table turns it into probabilities." : "A larger spread is less sure.",
    scores.inUse ? "" : "Scores replace the whole table.",
    scores.vetoed ? "The node's vetoes still hold." : "",
  ];
  const settings = [element("label", {}, "High scores point to ", outcome), scores.sigma !== null && element("label", {}, "Spread ", sigma)];
  return {
    content: [
      hint(about.join(" ")),
      element("p", { class: "row" }, settings),
      grid(scores.headings, ["Score"], scores.labels, scores.values.map((value) => [value])),
    ],
    edit: () => ({ node: node.name, scores: bodyRows().flatMap(boxesOf).map(numberIn), outcome: outcome.value, sigma: numberIn(sigma) }),
  };
}

function showFaults(error) {
  const faults = error.details?.rows;
  for (const [index, row] of bodyRows().entries()) {
    row.lastChild.className = "check error";
    row.lastChild.textContent = faults?.[index] ?? "";
    for (const box of boxesOf(row)) box.ariaInvalid = String(Boolean(faults?.[index]));
  }
  fill("editor-error", faults ? "Nothing was changed. Correct the marked rows." : error.message);
  byId("editor-body").querySelector("[aria-invalid=true]")?.focus();
}

/** Returns the function that opens the editor. `apply(edit)` throws if the edit is refused. */
export function tableEditor(apply) {
  const mode = byId("editor-form").elements.mode;
  let node, table, form;

  function showMode() {
    form = table.rows && (mode.value === "scores" ? scoresForm : rowsForm)(node, table);
    fill("editor-body", form ? form.content.filter(Boolean) : hint(table.remark));
    fill("editor-error");
  }

  on("editor-modes", "change", showMode);
  on("close-editor", "click", () => byId("editor").close());
  on("editor-form", "submit", async (event) => {
    event.preventDefault();
    try {
      const edit = form?.edit();
      if (edit) await apply(edit);
      byId("editor").close();
    } catch (error) {
      showFaults(error);
    }
  });

  return (chosen, itsTable) => {
    [node, table] = [chosen, itsTable];
    fill("editor-title", node.label);
    fill("editor-about", table.comment ? element("p", {}, table.comment) : null, table.equation && element("pre", {}, table.equation));
    byId("editor-modes").hidden = !table.scores;
    byId("apply").hidden = !table.rows;
    mode.value = table.scores?.inUse ? "scores" : "rows";
    showMode();
    byId("editor").showModal();
  };
}
