// Builds elements for the interactive pages. Strings become text nodes, so users' names can never act as markup.
"use strict";

const { html, svg, byId, fill } = (() => {
  const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null);

  function built(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "style") Object.assign(element.style, value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
    element.append(...present(children));
    return element;
  }

  const byId = (id) => document.getElementById(id);
  return {
    html: (tag, attributes = {}, ...children) => built(document.createElement(tag), attributes, children),
    svg: (tag, attributes = {}, ...children) =>
      built(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children),
    byId,
    fill: (id, ...children) => byId(id).replaceChildren(...present(children)),
  };
})();
