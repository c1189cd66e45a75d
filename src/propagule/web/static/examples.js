import { api } from "./workbench.js";

for (const button of document.querySelectorAll("[data-example]")) {
  const words = button.textContent;
  const error = button.closest("section").querySelector(".error");
  button.addEventListener("click", async () => {
    if (button.textContent !== words) return;
    button.textContent = "Making the example…";
    error.textContent = "";
    try {
      location.assign(`/runs/${(await api(`/api/examples/${button.dataset.example}`, {})).id}`);
    } catch ({ message }) {
      error.textContent = message;
    }
    button.textContent = words;
  });
}
