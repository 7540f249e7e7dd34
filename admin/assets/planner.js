// Keeps the forecast beside the new experiment's form, and starts the plan that it describes.

import { fetchPage, Refusal } from "./api.js";
import { armKeys, keepCandidates, outlineCandidates, traffic } from "./arms.js";
import { showFieldsThatApply, textOf } from "./fields.js";
import { submit } from "./forms.js";
import { morph } from "./morph.js";

// The fields are polled, as Back and autofill change them with no event.
const POLL_MS = 200;

// What the planner is asked. It knows a candidate's saving only from a route's own calls.
function question(form) {
  const fields = [...form.querySelectorAll("[data-asks]:enabled")];
  const query = new URLSearchParams(fields.map((it) => [it.dataset.asks, textOf(it)]));
  const [{ route, control, isNew }, candidates] = [traffic(form), outlineCandidates(form)];
  const [{ model, isEdited }] = candidates;
  if (isNew) query.delete("judge");
  else query.set("route", route);
  if (candidates.length > 1) query.set("candidates", candidates.length);
  else if (!isEdited || model !== control) query.set("candidate", model);
  return query.toString();
}

function showArms(form) {
  form.elements.route.placeholder = traffic(form).usual;
  const models = outlineCandidates(form).filter(({ model }) => model.includes("/"));
  const providers = [...new Set(models.map(({ model }) => model.split("/")[0]))].join(" and ");
  const [recipients, text] = [
    form.querySelector("#recipients"),
    `Requests will go to ${providers}.`,
  ];
  if (recipients && recipients.textContent !== text) recipients.textContent = providers && text;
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
    showArms(form);
    const query = question(form);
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
    return armKeys(form);
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const started = await submit(form, awaitForecast);
    if (started) location.assign(`/experiments/${started.name}`);
    // The route may have moved on, which a new forecast will show.
    else asked = null;
  });
  keepCandidates(form);
  form.addEventListener("change", askIfChanged);
  askIfChanged();
  setInterval(askIfChanged, POLL_MS);
}
