// Keeps a page current, and posts its forms to the API. The server draws everything.

const LEAST_PAUSE_MS = 2000;
// A page that is slow to draw is fetched less often, so that watching it costs the server little.
const REST = 20;
const TYPING_PAUSE_MS = 150;

const main = document.querySelector("main");
const liveButton = document.querySelector("#live");
const csrfToken = document.querySelector("meta[name=csrf-token]")?.content ?? "";

const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const isDeciding = () => document.querySelector("dialog[open]") !== null;

// Changes only what differs, so that focus, selection, typed text and opened details stay.
function morph(old, fresh) {
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  for (const extra of olds.slice(freshes.length)) extra.remove();
  freshes.forEach((next, place) => {
    const node = olds[place];
    if (!node) old.append(next);
    else if (node.nodeName !== next.nodeName || !isSameControl(node, next)) node.replaceWith(next);
    else if (node instanceof Element) morphElement(node, next);
    else if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
  });
}

// A focused button must never turn into one that does something else.
function isSameControl(node, next) {
  return node.id === next.id && node.dataset?.opens === next.dataset?.opens;
}

function morphElement(node, next) {
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morph(node, next);
}

let latestRefresh = 0;

async function refresh() {
  const turn = ++latestRefresh;
  const reply = await fetch(location.href);
  if (reply.redirected) return location.reload();
  if (!reply.ok) throw new Error(`the server answered ${reply.status}`);
  const fresh = parse(await reply.text()).querySelector("main");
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

function bodyOf(form, submitter) {
  const body = JSON.parse(submitter?.dataset.body ?? form.dataset.body ?? "{}");
  for (const field of form.querySelectorAll("[name]")) {
    const text = field.value.trim();
    if (text) body[field.name] = field.type === "number" ? Number(text) : text;
  }
  return body;
}

async function post(path, body) {
  const headers = { "content-type": "application/json", "x-holdgate-csrf": csrfToken };
  const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (reply.status === 401) throw new Error("your login has ended; reload the page");
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error.message);
  return answer;
}

async function submit(form, submitter) {
  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    const answer = await post(form.dataset.posts, bodyOf(form, submitter));
    // A rollback that the other replicas have not heard of must not pass as done.
    if (answer.warning) throw new Error(answer.warning);
    if (form.id === "plan") return location.assign(`/experiments/${answer.name}`);
    form.closest("dialog")?.close();
    if (form.dataset.task) showLabelled(form, submitter);
    await refresh();
    if (document.activeElement === document.body) main.focus({ preventScroll: true });
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

// The address remembers the last label, so that the page can offer to correct a slip.
function showLabelled(form, submitter) {
  const address = new URL(location.href);
  address.searchParams.set("labelled", form.dataset.task);
  address.searchParams.set("success", submitter.value);
  history.replaceState(null, "", address);
}

function forecastAsOneTypes(form) {
  const panel = document.querySelector("#forecast");
  let [timer, latest] = [0, 0];
  async function ask() {
    const turn = ++latest;
    const fields = [...form.querySelectorAll("[data-asks]")];
    const query = new URLSearchParams(fields.map((it) => [it.dataset.asks, it.value.trim()]));
    const reply = await fetch(`/new-experiment/forecast?${query}`).catch(() => null);
    const html =
      reply?.ok && !reply.redirected ? await reply.text() : "No answer; reload the page.";
    if (turn === latest) morph(panel, parse(html).body);
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(ask, TYPING_PAUSE_MS);
  });
  ask();
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) document.getElementById(opener.dataset.opens).showModal();
  target.closest("[data-closes]")?.closest("dialog").close();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.posts) return;
  event.preventDefault();
  if (!form.ariaBusy) submit(form, event.submitter);
});

document.addEventListener("keydown", ({ key, repeat, altKey, ctrlKey, metaKey }) => {
  if (repeat || altKey || ctrlKey || metaKey) return;
  const controls = [...document.querySelectorAll("[aria-keyshortcuts]")];
  controls.find((it) => it.ariaKeyShortcuts === key.toUpperCase())?.click();
});

const planForm = document.querySelector("form#plan");
if (planForm) forecastAsOneTypes(planForm);
if (liveButton) keepCurrent();
