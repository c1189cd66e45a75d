// The map viewer. The server draws the tiles, in the data's own coordinates, so no base map or projection is needed.
import * as L from "/leaflet/leaflet-src.esm.js";
import { api, byId, element, fill, on } from "./workbench.js";

const atlas = JSON.parse(byId("atlas").textContent);
const CLICK_REACH_PIXELS = 14;
const onMap = ([x, y]) => L.latLng(-y, x);
const whole = L.latLngBounds(onMap([0, 0]), onMap(atlas.size)).pad(0.02).extend(onMap([-3, -3])).extend(onMap(atlas.size.map((side) => side + 3)));
const crs = { ...L.CRS.Simple, distance: (a, b) => 1000 * atlas.km * Math.hypot(a.lat - b.lat, a.lng - b.lng) };
const map = L.map("map", { crs, maxZoom: atlas.mostZoom, zoomSnap: 0.25, attributionControl: false, fadeAnimation: false });
const marks = L.layerGroup().addTo(map);

let shown = atlas.maps[0];
let tiles = [];
let picked = null;

const year = () => shown.years[byId("year").valueAsNumber];
function query(more) {
  const choice = { file: atlas.file, map: atlas.maps.indexOf(shown), view: byId("view").selectedIndex, year: year(), ...more };
  return new URLSearchParams(Object.entries(choice).filter(([, value]) => value !== undefined));
}

// The old tiles stay until the new are whole, so the map never flickers or mixes two years.
function showTiles() {
  const layer = L.tileLayer(`/api/maps/tile?${query()}&z={z}&x={x}&y={y}`, { maxZoom: atlas.mostZoom });
  byId("map").ariaBusy = "true";
  fill("map-error");
  layer.once("load", () => {
    for (const old of tiles.splice(0, tiles.indexOf(layer))) old.remove();
    layer.getContainer().style.opacity = 1;
    byId("map").ariaBusy = "false";
  });
  layer.once("tileerror", ({ tile }) => api(tile.src).catch((error) => fill("map-error", `Part of the map is missing. ${error.message}`)));
  tiles.splice(1).forEach((pending) => pending.off().remove());
  // Not by Leaflet's setOpacity, which fades new tiles in and so shows false colours for a moment.
  layer.addTo(map).getContainer().style.opacity = tiles.length ? 0 : 1;
  tiles.push(layer);
}

function showLegend() {
  const { label, keys } = shown.views[byId("view").selectedIndex];
  const key = (text, attributes) => element("li", {}, element("span", attributes), text);
  fill("legend-title", label);
  fill("legend", keys.map(([text, colour]) => key(text, { style: `background: ${colour}` })), key(atlas.unknown, { class: "unknown" }));
}

function section([title, rows]) {
  const line = ({ label, text, share, marked }) =>
    element(
      "tr",
      { class: marked && "marked" },
      element("th", { scope: "row" }, label),
      element("td", share === null ? {} : { class: "number share", style: `--share: ${100 * share}%` }, text),
    );
  return rows.length > 0 && element("table", {}, element("caption", {}, title), element("tbody", {}, rows.map(line)));
}

let latestPlace = 0;
async function showPlace() {
  if (!picked) return;
  const turn = ++latestPlace;
  byId("place").ariaBusy = "true";
  const failed = (error) => ({ title: "This place cannot be read", sections: {}, notes: [error.message], outline: [] });
  const place = await api(`/api/maps/place?${query(picked)}`).catch(failed);
  if (turn !== latestPlace) return;
  const notes = place.notes.map((note) => element("p", { class: "caution" }, note));
  fill("place", element("h2", {}, place.title), notes, Object.entries(place.sections).map(section));
  byId("place").ariaBusy = "false";
  marks.clearLayers();
  const rings = place.outline.map((ring) => ring.map(onMap));
  for (const style of rings.length ? [{ color: "#fff", weight: 6 }, { color: "#0b3d91", weight: 3 }] : []) {
    const options = { ...style, fill: false, interactive: false };
    // A ring marks what is too small to see.
    const box = L.bounds(rings.flat().map((point) => map.project(point)));
    if (box.getSize().x < 8) marks.addLayer(L.circleMarker(L.latLngBounds(rings.flat()).getCenter(), { ...options, radius: 11 }));
    if (rings[0].length > 1) marks.addLayer(L.polygon(rings, options));
  }
}

function pick({ lng, lat }, reachPixels) {
  picked = { x: lng, y: -lat, within: reachPixels / 2 ** map.getZoom() };
  showPlace();
}

function show() {
  fill("year-shown", year());
  byId("year").ariaValueText = year();
  showLegend();
  showTiles();
  showPlace();
}

/** Show a map, keeping the view and the year if it has them. */
function showMap(chosen) {
  const [view, before] = [byId("view").value, year()];
  shown = chosen;
  for (const menu of byId("facets").querySelectorAll("select")) {
    menu.value = shown.facets[menu.name];
    const fits = (each, value) => each.facets[menu.name] === value && (menu.name === "Target" || each.facets.Target === shown.facets.Target);
    for (const option of menu.options) option.disabled = !atlas.maps.some((each) => fits(each, option.value));
  }
  fill("view", shown.views.map(({ label }) => element("option", { value: label, selected: label === view }, label)));
  byId("years").hidden = !shown.years.length;
  byId("year").max = Math.max(shown.years.length - 1, 0);
  byId("year").value = shown.years.includes(before) && view ? shown.years.indexOf(before) : byId("year").max;
  show();
}

function facetMenu(name) {
  const values = [...new Set(atlas.maps.map((each) => each.facets[name]))];
  const likeness = (each) => Object.keys(each.facets).filter((key) => each.facets[key] === shown.facets[key]).length + (each.facets.Target === shown.facets.Target) * 3;
  const onchange = ({ target }) =>
    showMap(atlas.maps.filter((each) => each.facets[name] === target.value).sort((a, b) => likeness(b) - likeness(a))[0]);
  const options = values.map((value) => element("option", { value }, value));
  return values.length > 1 && element("label", {}, name, element("select", { name, onchange, "aria-label": name }, options));
}

const fit = () => map.fitBounds(whole, { animate: false });
const fitControl = L.control({ position: "topleft" });
fitControl.onAdd = () => {
  const button = element("button", { type: "button", class: "small", onclick: fit, "aria-label": "Fit the whole map" }, "Fit");
  L.DomEvent.disableClickPropagation(button);
  return button;
};
fitControl.addTo(map);
L.control.scale({ imperial: false }).addTo(map);
fit();
map.on("click", ({ latlng }) => pick(latlng, CLICK_REACH_PIXELS));
on("map", "keydown", ({ key, target }) => key === "Enter" && target.id === "map" && pick(map.getCenter(), 4 * CLICK_REACH_PIXELS));
// Leaflet takes the focus on any click, but the cross is for the keyboard alone.
for (const kind of ["keyup", "pointerdown"]) on("map", kind, () => byId("map").classList.toggle("keyed", kind === "keyup"));
on("view", "change", show);
on("year", "input", show);
byId("find")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  fill("site-error");
  try {
    const site = byId("site").value.trim();
    const at = await api(`/api/maps/site?${new URLSearchParams({ file: atlas.file, site })}`);
    map.setView(onMap(at), Math.max(map.getZoom(), 4), { animate: false });
    picked = { x: at[0], y: at[1], within: 1, site };
    showPlace();
  } catch (error) {
    fill("site-error", error.message);
  }
});
fill("facets", Object.keys(shown.facets).map(facetMenu));
showMap(shown);
