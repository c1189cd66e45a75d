// The network's boxes, as a diagram that pans and zooms or as a list.
import { byId, element, fill, on, svg } from "./workbench.js";

const READABLE_ZOOM = 0.7;

function stateRow(node, index, actions) {
  const label = node.labels[index];
  return element(
    "button",
    { type: "button", class: "state", tabindex: index ? -1 : 0, title: label, onclick: () => actions.toggle(node, index) },
    element("span", { class: "name" }, label),
    element("span", { class: "belief" }),
    element("span", { class: "track" }, element("span", { class: "length" })),
  );
}

// Tab goes from node to node, and the arrow keys from state to state.
function moveWithin(event) {
  const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  next?.focus();
}

function nodeBox(node, place, actions) {
  const title = node.kind === "chance" ? node.label : `${node.label} (${node.kind})`;
  const style = place && ["left", "top", "width", "height"].map((side, i) => `--${side}: ${place[i]}px`).join(";");
  const rows = node.states.map((_, index) => stateRow(node, index, actions));
  return element(
    "div",
    { class: `node ${node.kind}`, role: "group", "aria-label": node.label, style },
    element("button", { type: "button", class: "title", title, "aria-haspopup": "dialog", onclick: () => actions.edit(node) }, title),
    rows.length ? element("div", { class: "states", onkeydown: moveWithin }, rows) : element("div", { class: "figure" }),
  );
}

function links({ size, links: routes }) {
  const head = { id: "head", viewBox: "0 0 10 8", refX: 10, refY: 4, markerWidth: 8, markerHeight: 7, orient: "auto" };
  return svg(
    "svg",
    { width: size[0], height: size[1], "aria-hidden": true },
    svg("marker", head, svg("path", { d: "M0 0L10 4L0 8z" })),
    routes.map((route) => svg("polyline", { points: route.join(" "), "marker-end": "url(#head)" })),
  );
}

function panAndZoom([width, height]) {
  const stage = byId("stage");
  let zoom = 1;

  function zoomTo(wanted) {
    const [before, across, down] = [zoom, stage.clientWidth / 2, stage.clientHeight / 2];
    const [left, top] = [stage.scrollLeft, stage.scrollTop];
    zoom = Math.min(Math.max(wanted, 0.1), 2);
    stage.style.cssText = `--zoom: ${zoom}; --whole-width: ${width}px; --whole-height: ${height}px`;
    stage.scrollTo(((left + across) * zoom) / before - across, ((top + down) * zoom) / before - down);
  }

  const fitting = () => Math.min(1.25, (stage.offsetWidth - 4) / width, (stage.offsetHeight - 4) / height);
  on("zoom-in", "click", () => zoomTo(zoom * 1.25));
  on("zoom-out", "click", () => zoomTo(zoom / 1.25));
  on("fit", "click", () => zoomTo(fitting()));
  on("stage", "pointermove", (event) => {
    const dragged = event.buttons === 1 && event.pointerType === "mouse" && byId("frame").contains(event.target);
    if (dragged && !event.target.closest(".node")) stage.scrollBy(-event.movementX, -event.movementY);
  });
  return () => zoomTo(Math.max(fitting(), READABLE_ZOOM));
}

/** Draw the nodes, and give each its `box`. */
export function drawNetwork({ nodes, drawing }, actions) {
  for (const [index, node] of nodes.entries()) node.box = nodeBox(node, drawing?.boxes[index], actions);
  fill("canvas", drawing && links(drawing), nodes.map((node) => node.box));
  const startDiagram = drawing && panAndZoom(drawing.size);

  function view(asDiagram) {
    byId("stage").className = asDiagram ? "diagram" : "list";
    byId("zooming").hidden = !asDiagram;
    fill("view", asDiagram ? "Show as a list" : "Show as a diagram");
    if (asDiagram) startDiagram();
  }

  byId("view").hidden = !drawing;
  on("view", "click", () => view(byId("stage").className === "list"));
  view(Boolean(drawing) && innerWidth > 700);
}

export function showBeliefs(nodes, findings, answer) {
  for (const [index, node] of nodes.entries()) {
    node.box.classList.toggle("found", findings.has(node.name));
    node.box.querySelector(".figure")?.replaceChildren(answer.figures[index] ?? "–");
    for (const [state, row] of node.box.querySelectorAll(".state").entries()) {
      row.ariaPressed = String(findings.get(node.name) === node.states[state]);
      row.children[1].textContent = answer.percents[index]?.[state] ?? "–";
      row.children[2].firstChild.style.transform = `scaleX(${answer.beliefs[index]?.[state] ?? 0})`;
    }
  }
}

export function goTo(node) {
  node.box.scrollIntoView({ block: "center", inline: "center" });
  (node.box.querySelector(".state") ?? node.box.firstChild).focus({ preventScroll: true, focusVisible: true });
}
