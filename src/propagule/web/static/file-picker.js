// A place to drop files, with a menu of those that the workbench already has.

import { api, byId, element, onFiles, upload } from "./workbench.js";

// Files that GIS programs keep beside the one that is opened.
const COMPANION = /\.(dbf|shx|prj|cpg|sbn|sbx|qix|qmd|hdr|tfw|ovr|msk|aux|aux\.xml|shp\.xml|tif\.xml)$/i;
const pickers = new Set();
let groups = JSON.parse(byId("files").textContent);

const split = (path) => [path.slice(0, Math.max(path.lastIndexOf("/"), 0)), path.slice(path.lastIndexOf("/") + 1)];

function options(field) {
  const takesFolder = /folder/i.test(field.description);
  const isWanted = (group) => Boolean(group.made_by) && field.description.includes(group.made_by);
  return [...groups.filter(isWanted), ...groups.filter((group) => !isWanted(group))].flatMap((group) => {
    const run = group.made_by && group.label.split(",")[0];
    const folders = (takesFolder ? group.folders : []).map((path) => new Option(run ? `Result of ${run}` : `${path}/`, path));
    const files = group.files
      .filter((path) => !COMPANION.test(path))
      .map((path) => {
        const [folder, name] = split(path);
        return new Option(folder ? `${name} (${run || folder})` : name, path);
      });
    return folders.length + files.length ? [element("optgroup", { label: group.label }, folders, files)] : [];
  });
}

/** Of the files dropped together, the one to open: the only one, the one that the field names, or their folder. */
function principal(paths, field) {
  if (paths.length === 1) return paths[0];
  const named = paths.filter((path) => field.description.includes(split(path)[1]));
  if (named.length === 1) return named[0];
  const folders = paths.map((path) => split(path)[0]).sort((one, other) => one.length - other.length);
  return /folder/i.test(field.description) ? folders[0] : "";
}

/** A button that opens the system's dialog for files. */
function browser(words, label, kind) {
  const input = element("input", { type: "file", hidden: true, ...kind });
  return [element("button", { type: "button", "aria-label": label, onclick: () => input.click() }, words), input];
}

/** `onOthers(paths)`, if given, takes the rest when several files are dropped at once. */
export function filePicker(field, attributes, value, onOthers) {
  const menu = element("select", attributes);
  const note = element("p", { class: "hint", role: "status" });
  const ways = [browser("Browse…", `Browse for ${field.label}`, { multiple: true })];
  if (/folder|relative/i.test(field.description)) ways.push(browser("Folder…", `Folder for ${field.label}`, { webkitdirectory: true }));
  const node = element("div", { class: "drop" }, element("div", { class: "picker" }, menu, ways), note);

  function fill(chosen = menu.value) {
    menu.replaceChildren(new Option("Drop or choose a file", ""), ...options(field));
    if (![...menu.options].some((option) => option.value === chosen)) menu.append(new Option(chosen, chosen));
    menu.value = chosen;
  }

  onFiles(node, async (files) => {
    node.setAttribute("aria-busy", "true");
    note.className = "hint";
    try {
      const paths = await upload(files, (file) => (note.textContent = `Copying ${file.name}…`));
      const openable = paths.filter((path) => !COMPANION.test(path));
      groups = await api("/api/files");
      pickers.forEach((refill) => refill());
      fill(onOthers ? (openable[0] ?? "") : principal(openable, field));
      onOthers?.(openable.slice(1));
      note.textContent = menu.value
        ? ""
        : openable.length
          ? `${paths.length} files were copied. Choose the one to use from the list.`
          : "These only go with another file, such as a .shp. Drop them all together.";
      menu.dispatchEvent(new Event("change", { bubbles: true }));
    } catch ({ message }) {
      note.className = "error";
      note.textContent = message;
    }
    node.removeAttribute("aria-busy");
  });
  pickers.add(fill);
  fill(value);
  return { node, read: () => menu.value };
}
