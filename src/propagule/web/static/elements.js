// Small helpers of the interactive pages. Strings become text nodes, so users' names can never act as markup.

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

export const byId = (id) => document.getElementById(id);

export const on = (id, event, action) => byId(id).addEventListener(event, action);

export const fill = (id, ...children) => byId(id).replaceChildren(...present(children));

export function svg(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}
