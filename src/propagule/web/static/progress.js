import { api, byId } from "./workbench.js";

const MS_BETWEEN_ASKS = 150;

/** Show a run's progress, with a button to cancel it. Resolves with its last news once it has ended. */
export async function follow(id) {
  const panel = byId("progress");
  const [label, bar, count, cancel] = ["[role=status]", "progress", "span", "button"].map((part) => panel.querySelector(part));
  cancel.onclick = () => api(`/api/runs/${id}/cancel`, {}).catch(({ message }) => (label.textContent = message));
  label.textContent = "Starting…";
  panel.hidden = false;
  try {
    for (;;) {
      const news = await api(`/api/runs/${id}`);
      if (news.status !== "running") return news;
      const { label: doing, done, total } = news.progress;
      const words = doing.charAt(0).toUpperCase() + doing.slice(1) + (doing.endsWith(".") ? "" : "…");
      // A screen reader says it again whenever it is set.
      if (label.textContent !== words) label.textContent = words;
      count.textContent = total ? `${done.toLocaleString()} of ${total.toLocaleString()}.` : "";
      if (total) bar.value = done / total;
      else bar.removeAttribute("value");
      await new Promise((resolve) => setTimeout(resolve, MS_BETWEEN_ASKS));
    }
  } finally {
    panel.hidden = true;
  }
}
