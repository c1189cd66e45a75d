// The nodes and states of the form's network, offered as one types.

import { api, element } from "./workbench.js";

const [nodeList, stateList] = ["nodes", "states"].map((id) => document.body.appendChild(element("datalist", { id })));
const offer = (list, words) => list.replaceChildren(...words.map((word) => new Option("", word)));
let nodes = new Map();
let latest;

export async function offerNodes(file) {
  latest = file;
  // If it cannot be opened, the run says why.
  const found = file ? await api("/api/network/nodes", { file }).catch(() => ({})) : {};
  if (file !== latest) return;
  nodes = new Map(Object.entries(found));
  offer(nodeList, [...nodes.keys()]);
}

export function offerStates(input, node) {
  input.setAttribute("list", stateList.id);
  offer(stateList, nodes.get(node.trim()) ?? []);
}
