// Keeps a page current, and sends its dialogs to the API. The server draws everything.

import { fetchPage } from "./api.js";
import { audit } from "./audit.js";
import { unfold } from "./fields.js";
import { submit } from "./forms.js";
import { label } from "./labelling.js";
import { morph } from "./morph.js";
import { plan } from "./planner.js";
import { review } from "./review.js";

const LEAST_PAUSE_MS = 2000;
// A page that is slow to draw is fetched less often, so that watching it costs the server little.
const REST = 20;

const main = document.querySelector("main");
const liveButton = document.querySelector("#live");

const isDeciding = () => document.querySelector("dialog[open]") !== null;

let latestRefresh = 0;

async function refresh() {
  const turn = ++latestRefresh;
  const fresh = (await fetchPage(location.href)).querySelector("main");
  // What a person is confirming stays as they saw it.
  if (turn === latestRefresh && !isDeciding()) morph(main, fresh);
}

function showLiveState(state, text) {
  liveButton.dataset.state = state;
  liveButton.textContent = text;
}

async function keepCurrent() {
  const isPaused = () => liveButton.dataset.state === "paused";
  let [pause, drawnAt] = [LEAST_PAUSE_MS, new Date()];
  liveButton.hidden = false;
  liveButton.addEventListener("click", () => {
    if (isPaused()) showLiveState("live", "Live");
    else showLiveState("paused", "Paused");
  });
  for (;;) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden || isPaused() || isDeciding()) continue;
    const began = performance.now();
    try {
      await refresh();
      drawnAt = new Date();
      if (!isPaused()) showLiveState("live", "Live");
    } catch {
      const since = drawnAt.toISOString().slice(11, 16);
      if (!isPaused()) showLiveState("stale", `Not updated since ${since} UTC`);
    }
    pause = Math.max(LEAST_PAUSE_MS, REST * (performance.now() - began));
  }
}

function openDialog(dialog) {
  dialog.querySelector(".problem").textContent = "";
  dialog.showModal();
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) openDialog(document.getElementById(opener.dataset.opens));
  target.closest("[data-closes]")?.closest("dialog").close();
});

document.addEventListener("submit", async (event) => {
  const [dialog, { leadsTo }] = [event.target.closest("dialog"), event.target.dataset];
  if (!dialog && !leadsTo) return;
  event.preventDefault();
  if (!(await submit(event.target))) return;
  if (leadsTo) return location.assign(leadsTo);
  dialog.close();
  // The change is made. If the page cannot be drawn now, the next round says so.
  await refresh().catch(() => {});
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
});

document.addEventListener("invalid", ({ target }) => unfold(target), { capture: true });

// A panel that someone has folded away stays so in their browser, if that allows storage.
function rememberFolding(panel) {
  try {
    const storage = localStorage;
    if (storage.getItem(panel.id) === "false") panel.open = false;
    panel.addEventListener("toggle", () => storage.setItem(panel.id, panel.open));
  } catch {
    panel.open = true;
  }
}

document.addEventListener("keydown", ({ key, repeat, altKey, ctrlKey, metaKey }) => {
  if (repeat || altKey || ctrlKey || metaKey) return;
  const controls = [...document.querySelectorAll("[aria-keyshortcuts]")];
  controls.find((it) => it.ariaKeyShortcuts === key.toUpperCase())?.click();
});

document.querySelectorAll("[data-remembered]").forEach(rememberFolding);
const planForm = document.querySelector("form#plan");
if (planForm) plan(planForm);
if (document.getElementById(audit.card)) label(audit);
if (document.querySelector("#review")) review();
if (liveButton) keepCurrent();
