import { follow } from "./progress.js";
import { api, byId, element, fill, on } from "./workbench.js";

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(byId(button.dataset.copy).textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// The report is as tall as its content, so that the page has one scroll bar.
const frame = document.querySelector("iframe");
function fit() {
  const { body } = frame.contentDocument;
  if (body) new ResizeObserver(() => (frame.style.height = `${body.offsetHeight + 4}px`)).observe(body);
}
if (frame) {
  frame.addEventListener("load", fit);
  fit();
}

const { id, status } = byId("run").dataset;
if (status === "running") {
  follow(id).then(
    () => location.reload(),
    ({ message }) => byId("progress").after(element("p", { class: "problem", role: "alert" }, message)),
  );
}

byId("ask-delete")?.addEventListener("click", () => byId("deleting").showModal());
on("delete", "click", () =>
  api(`/api/runs/${id}/delete`, {}).then(
    () => location.replace("/runs"),
    ({ message }) => fill("delete-error", message),
  ),
);
