// What all pages share. Text from files reaches the page through `element` or textContent, never as markup.

/** Call the server: a GET, or a POST if there is a body. A refusal is thrown as an Error with `details`. */
export async function api(address, body, options = {}) {
  const sending = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(address, { headers: { "Content-Type": "application/json" }, ...sending, ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The workbench does not answer. Check that `propagule serve` is still running.");
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const details = isJson ? await response.json() : { message: await response.text() };
  if (!response.ok) throw Object.assign(new Error(details.message), { details });
  return details;
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

function furnished(made, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...present(children));
  return made;
}

/** Make an element. Attributes named on… are listeners, and strings among the children are text. */
export const element = (tag, ...content) => furnished(document.createElement(tag), ...content);

export const svg = (tag, ...content) => furnished(document.createElementNS("http://www.w3.org/2000/svg", tag), ...content);

export const byId = (id) => document.getElementById(id);

export const on = (id, event, action) => byId(id).addEventListener(event, action);

export const fill = (id, ...children) => byId(id).replaceChildren(...present(children));

/** Copy files into one new folder of the workspace, and return their paths there. */
export async function upload(files, onEach = () => {}) {
  const most = Number(document.body.dataset.mostUploadBytes);
  const large = files.find((file) => file.size > most);
  if (large) {
    throw new Error(
      `${large.name} is over ${most / 1e6} MB. Copy it into the workbench's folder yourself, and choose it from the list.`,
    );
  }
  const { batch } = await api("/api/uploads", {});
  const paths = [];
  for (const file of files) {
    onEach(file);
    const address = `/api/uploads/${batch}?${new URLSearchParams({ name: file.name })}`;
    paths.push((await api(address, undefined, { method: "PUT", body: file, headers: {} })).path);
  }
  return paths;
}

/** The files in a dropped file or folder, each named by its path from there. */
async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [new File([await new Promise((...ends) => entry.file(...ends))], entry.fullPath.slice(1))];
  const reader = entry.createReader();
  const files = [];
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const each of some) files.push(...(await filesIn(each)));
  }
  return files;
}

/** Call `take(files)` with what is dropped on `zone`, or chosen with a file input inside it. */
export function onFiles(zone, take) {
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", async ({ dataTransfer }) => {
    zone.classList.remove("over");
    const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry());
    const hasFolder = entries.some((entry) => entry?.isDirectory);
    const files = hasFolder ? (await Promise.all(entries.map(filesIn))).flat() : [...dataTransfer.files];
    if (files.length) take(files);
  });
  zone.addEventListener("change", ({ target }) => {
    if (target.type !== "file") return;
    const named = [...target.files].map((file) => new File([file], file.webkitRelativePath || file.name));
    const files = named.filter(({ name }) => !name.includes("/."));
    target.value = "";
    if (files.length) take(files);
  });
}

export function downloadAddress(path) {
  return `/files/${path.split("/").map(encodeURIComponent).join("/")}`;
}

// A file that misses its drop zone would otherwise replace the page.
for (const kind of ["dragover", "drop"]) {
  addEventListener(kind, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
