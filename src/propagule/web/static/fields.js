// A control for each kind of setting. Each is { node, read }, and reads as "" or [] where nothing is given.

import { filePicker } from "./file-picker.js";
import { offerStates } from "./suggestions.js";
import { element } from "./workbench.js";

const asText = (value) => (Array.isArray(value) ? value.join(",") : String(value ?? ""));
const spaced = (choice) => choice.replaceAll("_", " ");
const asList = (value) => (Array.isArray(value) ? value : asText(value).split(",")).map(String).filter(Boolean);

function single(field, attributes, value, onOthers) {
  if (field.kind === "file") return filePicker(field, attributes, asText(value), onOthers);
  let node;
  if (field.kind === "choice") {
    const blank = field.default ? `${spaced(field.default)} (default)` : field.required || onOthers ? "Choose…" : "Default";
    const others = field.choices.filter((choice) => choice !== field.default).map((choice) => new Option(spaced(choice), choice));
    node = element("select", attributes, new Option(blank, ""), others);
    node.value = value === field.default ? "" : asText(value);
  } else {
    // Numbers are typed as text, since a browser's own number field drops what it cannot read, such as 5%.
    const isOne = field.shape === "one";
    node = element("input", {
      ...attributes,
      type: field.kind === "date" && isOne ? "date" : "text",
      class: isOne && field.kind,
      placeholder: field.default && `${field.default} (default)`,
      list: field.names_node && field.shape !== "pairs" && "nodes",
      autocomplete: "off",
      spellcheck: "false",
      value: asText(value),
    });
  }
  return { node, read: () => node.value.trim() };
}

function flag(field, attributes, value) {
  const node = element("input", { ...attributes, type: "checkbox", checked: String(value ?? field.default) === "true" });
  return { node, read: () => (node.checked === field.default ? "" : node.checked) };
}

function ticks(field, _, value) {
  const chosen = asList(value ?? field.default);
  const boxes = field.choices.map((choice) =>
    element("input", { type: "checkbox", value: choice, checked: chosen.includes(choice) }),
  );
  const node = element("div", { class: "ticks" }, boxes.map((box) => element("label", {}, box, box.value)));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return { node, read: () => (ticked().sort().join() === asList(field.default).sort().join() ? [] : ticked()) };
}

/** Rows that can be added and removed: files, or names with their values. */
function rows(field, _, value) {
  const named = field.shape === "pairs";
  const list = element("div");
  const readers = new Map();
  const naming = field.names_node ? { type: "text", placeholder: "Node", list: "nodes" } : { type: "text", placeholder: "Name" };

  function add(name, given) {
    const key = named && element("input", { ...naming, "aria-label": `${field.label}: name`, value: name });
    const label = { "aria-label": `${field.label}: ${field.kind === "file" ? "file" : "value"}` };
    const control = single(field, label, given, (paths) => paths.forEach((path) => add(stem(path), path)));
    if (control.node.type === "text") control.node.placeholder = "Value";
    const remove = element("button", { type: "button", class: "small", "aria-label": `Remove from ${field.label}` }, "Remove");
    const row = element("div", { class: "pair" }, key, named && element("span", { "aria-hidden": "true" }, "="), control.node, remove);
    remove.addEventListener("click", () => {
      readers.delete(row);
      row.remove();
      more.focus();
      list.dispatchEvent(new Event("change", { bubbles: true }));
    });
    if (named && field.kind === "file") control.node.addEventListener("change", () => (key.value ||= stem(control.read())));
    if (named && field.names_node && field.kind === "text") control.node.addEventListener("focus", () => offerStates(control.node, key.value));
    readers.set(row, () => (named ? paired(key.value.trim(), control.read()) : control.read()));
    list.append(row);
    return row;
  }

  const more = element(
    "button",
    { type: "button", class: "small", "aria-label": `Add to ${field.label}`, onclick: () => add("", "").querySelector("input, select").focus() },
    "Add",
  );
  for (const [name, given] of entries(value, named)) add(name, given);
  if (!readers.size && field.group === "main") add("", "");
  return { node: element("div", {}, list, more), read: () => [...readers.values()].map((read) => read()).filter(Boolean) };
}

// An example such as Rain=high may be typed whole into either box.
const paired = (name, value) => (name && value ? `${name}=${value}` : name || value);

const stem = (path) => path.replace(/^.*\/|\.[^./]*$/g, "");

function entries(value, named) {
  if (value?.constructor === Object) return Object.entries(value);
  return [value ?? []].flat().map((text) => (named ? text.split(/=(.*)/s) : ["", text]));
}

/** A menu of the tables' headings, which fills in a field that names columns. */
function columnMenu(field, input) {
  const menu = element("select", { class: "columns", "aria-label": `Pick: ${field.label}`, hidden: true });
  menu.addEventListener("change", () => {
    if (!menu.value) return;
    const earlier = field.shape === "list" ? asList(input.value).map((name) => name.trim()) : [];
    input.value = [...new Set([...earlier, menu.value])].join(", ");
    if (field.shape === "list") menu.value = "";
  });
  return menu;
}

/** A field's label, description, control and place for faults. */
export function fieldBlock(field, value) {
  const id = `field-${field.name}`;
  const several = field.shape === "pairs" || (field.shape === "list" && ["file", "choice"].includes(field.kind));
  const make = field.kind === "flag" ? flag : !several ? single : field.shape === "list" && field.kind === "choice" ? ticks : rows;
  const described = { "aria-describedby": `${id}-hint ${id}-error` };
  const control = make(field, { id, ...described, "aria-required": field.required && "true" }, value);
  const title = element(several ? "legend" : "label", { for: !several && id }, field.label);
  const words = field.description.split("`").map((part, index) => (index % 2 ? element("em", {}, part) : part));
  const hint = element("p", { class: "hint", id: `${id}-hint` }, words);
  const needed = field.required && element("span", { class: "needed", "aria-hidden": "true" }, "required");
  const alias = field.flag.startsWith("--") && element("code", { class: "alias", title: "Its name in reports and the manual" }, field.flag);
  const columns = field.names_column && columnMenu(field, control.node);
  const error = element("div", { class: "error", id: `${id}-error` });
  const parts =
    field.kind === "flag"
      ? [control.node, title, alias, hint]
      : [title, needed, alias, hint, columns ? element("div", { class: "picker" }, control.node, columns) : control.node];
  const node = element(several ? "fieldset" : "div", { class: "field", "data-field": field.name, ...(several && described) }, parts, error);
  return { field, node, error, columns, read: control.read };
}
