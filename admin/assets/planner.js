// Keeps the forecast beside the new experiment's form, and starts the plan that it describes.

import { fetchPage, Refusal } from "./api.js";
import { submit, textOf } from "./forms.js";
import { morph } from "./morph.js";

// The fields are polled, as Back and autofill change them with no event.
const POLL_MS = 200;

// A part with `data-when="mode=shadow"` is shown, and its fields sent, only while that holds.
function showFieldsThatApply(form) {
  for (const part of form.querySelectorAll("[data-when]")) {
    const holds = (condition) => {
      const [key, value] = condition.split("=");
      return form.querySelector(`select[name=${key}]`).value === value;
    };
    part.hidden = !part.dataset.when.split(" ").every(holds);
    for (const field of part.querySelectorAll("[name]")) field.disabled = part.hidden;
  }
}

export function plan(form) {
  const panel = document.querySelector("#forecast");
  let [asked, answered] = [null, Promise.resolve()];

  async function ask(query) {
    panel.ariaBusy = "true";
    const page = await fetchPage(`/new-experiment/forecast?${query}`).catch(() => null);
    if (query !== asked) return;
    if (page) morph(panel, page.body);
    else panel.replaceChildren("No answer; change a field, or reload the page.");
    panel.ariaBusy = null;
  }

  function askIfChanged() {
    showFieldsThatApply(form);
    const fields = [...form.querySelectorAll("[data-asks]:enabled")];
    const query = new URLSearchParams(fields.map((it) => [it.dataset.asks, textOf(it)])).toString();
    if (query === asked) return;
    asked = query;
    answered = ask(query);
  }

  // The forecast holds the rates that the plan freezes, so it must be for the fields as they are.
  async function awaitForecast() {
    do {
      askIfChanged();
      await answered;
      askIfChanged();
    } while (panel.ariaBusy);
    const refusal = panel.querySelector("[data-refusal]");
    if (refusal) throw new Refusal(refusal.textContent);
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const started = await submit(form, awaitForecast);
    if (started) location.assign(`/experiments/${started.name}`);
    // The route may have moved on, which a new forecast will show.
    else asked = null;
  });
  form.addEventListener("change", askIfChanged);
  askIfChanged();
  setInterval(askIfChanged, POLL_MS);
}
