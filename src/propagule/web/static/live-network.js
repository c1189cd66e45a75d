// The live network. The page holds the findings and edits; the server computes every number.
import { drawNetwork, goTo, showBeliefs } from "./live-network-diagram.js";
import { tableEditor } from "./live-network-editor.js";
import { api, byId, downloadAddress, element, fill, on } from "./workbench.js";

const network = JSON.parse(byId("network").textContent);
const nodes = new Map(network.nodes.map((node) => [node.name, node]));
// These three change together, so the bars on show always belong to the findings and edits on show.
let findings = new Map();
let edits = [];
let answer = null;
let savedEdits = "[]";

const ask = (what, more) => api(`/api/network/${what}`, { file: network.file, edits, findings: [...findings], ...more });
const unsaved = () => edits.length > 0 && JSON.stringify(edits) !== savedEdits;
const smallButton = (text, onclick, more) => element("button", { type: "button", class: "small", onclick, ...more }, text);
const without = (names) => new Map([...findings].filter(([name]) => !names.includes(name)));
const paragraphs = (texts, kind) => texts.map((text) => element("p", { class: kind }, text.replaceAll("`", "")));

// Quick clicks take their turn, each building on the last.
let queue = Promise.resolve();
function inTurn(change, cause) {
  queue = queue.then(async () => {
    byId("stage").ariaBusy = "true";
    byId("refusal").hidden = true;
    await change().catch((error) => refuse(error.message, cause));
    byId("stage").ariaBusy = "false";
  });
}

function refuse(message, cause, ...buttons) {
  const note = byId("refusal");
  const dismiss = () => {
    note.hidden = true;
    cause?.focus();
  };
  fill("refusal", paragraphs([message]), element("p", { class: "row" }, buttons, smallButton("Dismiss", dismiss)));
  note.hidden = false;
  note.onkeydown = ({ key }) => {
    if (key === "Escape") dismiss();
  };
  const { left, bottom } = (cause ?? byId("view")).getBoundingClientRect();
  note.style.left = `${scrollX + Math.max(8, Math.min(left, innerWidth - note.offsetWidth - 8))}px`;
  note.style.top = `${scrollY + bottom + 6}px`;
  note.querySelector("button").focus();
}

/** Take up new findings or edits, unless that is impossible. Returns the conflict if it is. */
async function take(newFindings, newEdits = edits) {
  const found = await ask("beliefs", { findings: [...newFindings], edits: newEdits });
  if (found.conflict) return found;
  [findings, edits, answer] = [newFindings, newEdits, found];
  show();
  showSensitivity();
  return null;
}

async function enter(wanted, cause) {
  const refused = await take(wanted);
  if (!refused) return;
  const others = refused.conflict.slice(0, -1);
  const replace = () => {
    cause.focus();
    inTurn(() => enter(new Map([...wanted].filter(([name]) => !others.includes(name))), cause), cause);
  };
  const offer = others.length > 0 && smallButton(`Remove ${others.length > 1 ? "the others" : "the other"}, and enter it`, replace);
  refuse(`${refused.message} The findings are unchanged.`, cause, offer);
}

function toggle(node, index) {
  const cause = node.box.querySelectorAll(".state")[index];
  inTurn(() => {
    const [wanted, state] = [without([node.name]), node.states[index]];
    return enter(findings.get(node.name) === state ? wanted : wanted.set(node.name, state), cause);
  }, cause);
}

// An edit stands even if it makes the findings impossible. Those findings then go.
async function takeEdits(newEdits, cause) {
  const messages = [];
  for (let kept = findings, refused; (refused = await take(kept, newEdits)); ) {
    messages.push(`${refused.message} That finding was removed.`);
    kept = new Map([...kept].filter(([name]) => name !== refused.conflict.at(-1)));
  }
  if (messages.length) refuse(messages.join(" "), cause);
}

const openEditor = tableEditor(async (edit) => {
  await ask("table", { node: edit.node, edits: [...edits, edit] });
  const cause = nodes.get(edit.node).box.firstChild;
  inTurn(() => takeEdits([...edits, edit], cause), cause);
});

function show() {
  showBeliefs(network.nodes, findings, answer);
  for (const node of network.nodes) node.box.classList.toggle("edited", edits.some((edit) => edit.node === node.name));
  const items = [...findings].map(([name, state]) => {
    const node = nodes.get(name);
    const text = `${node.label} = ${node.labels[node.states.indexOf(state)]}`;
    const remove = () => {
      byId("findings-title").focus();
      inTurn(() => enter(without([name]), byId("clear")), byId("clear"));
    };
    return element("li", {}, text, smallButton("×", remove, { "aria-label": `Remove ${text}` }));
  });
  fill("findings", items.length ? items : element("li", { class: "hint" }, "None yet."));
  fill("remarks", paragraphs(answer.remarks, "hint"));
  fill("cautions", paragraphs(answer.cautions, "caution"));
  byId("clear").disabled = !findings.size;
  byId("undo").hidden = !edits.length;
  byId("unsaved").hidden = !unsaved();
}

let latestSensitivity = 0;
async function showSensitivity() {
  const node = nodes.get(byId("target").value);
  if (!node || !answer) return;
  const [turn, state] = [++latestSensitivity, byId("target-state").selectedIndex];
  const belief = answer.percents[network.nodes.indexOf(node)]?.[state] ?? "unknown";
  fill("target-belief", "The belief is now ", element("b", {}, belief), ".");
  byId("sensitivity").ariaBusy = "true";
  const found = await ask("sensitivity", { target: node.name, state: node.states[state] }).catch((error) => ({ error, rows: [], notes: [] }));
  if (turn !== latestSensitivity) return;
  const row = ({ node: name, share, percent, range }) =>
    element(
      "tr",
      {},
      element("td", {}, element("button", { type: "button", class: "link", onclick: () => goTo(nodes.get(name)) }, nodes.get(name).label)),
      element("td", { class: "number share", style: `--share: ${(100 * share) / found.rows[0].share}%` }, percent),
      element("td", { class: "number" }, range),
    );
  fill("ranked", found.rows.map(row));
  byId("ranking").hidden = !found.rows.length;
  fill("sensitivity-notes", found.notes.join(" "));
  fill("sensitivity-error", found.error?.message.replaceAll("`", ""));
  byId("sensitivity").ariaBusy = "false";
}

function chooseTarget() {
  const { labels } = nodes.get(byId("target").value);
  fill("target-state", labels.map((label, i) => element("option", { selected: i === labels.length - 1 }, label)));
  showSensitivity();
}

async function saveCopy(event) {
  event.preventDefault();
  fill("copy-error");
  fill("copy-result");
  try {
    const { file, notes } = await ask("copy", { name: byId("copy-name").value, format: byId("copy-format").value });
    savedEdits = JSON.stringify(edits);
    byId("unsaved").hidden = true;
    const download = element("a", { href: downloadAddress(file), download: true }, "Download it");
    fill("copy-result", element("p", { class: "answer" }, `Saved as ${file}. `, download), paragraphs(notes, "caution"));
  } catch (error) {
    fill("copy-error", error.message);
  }
}

const editNode = (node) => inTurn(async () => openEditor(node, await ask("table", { node: node.name })), node.box.firstChild);
drawNetwork(network, { toggle, edit: editNode });

const sorted = network.nodes.toSorted((a, b) => a.label.localeCompare(b.label));
const option = (node) => element("option", { value: node.name }, node.label);
byId("find").append(...sorted.map(option));
fill("target", sorted.filter((node) => node.kind === "chance" && node.states.length).map(option));
byId("sensitivity").hidden = network.target === null;
if (network.target !== null) {
  byId("target").value = network.target;
  chooseTarget();
}
byId("saved-findings").hidden = !network.savedFindings.length;

on("find", "change", ({ target }) => nodes.get(target.value)?.box.scrollIntoView({ block: "center", inline: "center" }));
on("find", "keydown", ({ key, target }) => key === "Enter" && target.value && goTo(nodes.get(target.value)));
on("target", "change", chooseTarget);
on("target-state", "change", showSensitivity);
on("clear", "click", ({ target }) => inTurn(() => enter(new Map(), target), target));
on("saved-findings", "click", ({ target }) => inTurn(() => enter(new Map(network.savedFindings), target), target));
on("undo", "click", ({ target }) => inTurn(() => takeEdits(edits.slice(0, -1), target), target));
on("open-copy", "click", () => {
  fill("copy-result");
  byId("copy").showModal();
});
on("close-copy", "click", () => byId("copy").close());
on("copy-form", "submit", saveCopy);
addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());
inTurn(() => take(findings));
