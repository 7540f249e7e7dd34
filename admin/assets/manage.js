// Sends the forms for routes and keys to the API, and shows a new key once.

import { Refusal, send } from "./api.js";

const linesOf = (text) => text.split(/\s*\n\s*/);

function pairOf(line) {
  const equals = line.indexOf("=");
  if (equals < 1) throw new Refusal("write each tag as name=value, on a line of its own");
  return [line.slice(0, equals).trim(), line.slice(equals + 1).trim()];
}

// A target that was there before keeps its edits.
function targetsOf(text, field) {
  const known = JSON.parse(field.dataset.targets);
  return linesOf(text).map((name) => {
    const place = known.findIndex((it) => (it.model ?? it) === name);
    return place < 0 ? name : known.splice(place, 1)[0];
  });
}

function jsonOf(text, field) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Refusal(`write ${field.name.split(".").pop()} in JSON, as in ${field.placeholder}`);
  }
}

const READERS = {
  number: (text) => Number(text),
  money: (text) => text.replace(/^\$\s*/, ""),
  lines: linesOf,
  pairs: (text) => Object.fromEntries(linesOf(text).map(pairOf)),
  targets: targetsOf,
  json: jsonOf,
};

// A field's name is a key as in the file, where a dot leads into a table.
function requestOf(form) {
  const { saves, version } = form.dataset;
  let [method, path] = saves.split(" ");
  const body = version === undefined ? {} : { if_version: Number(version) };
  for (const field of form.querySelectorAll("[name]")) {
    const { kind = field.type, needs, empty } = field.dataset;
    const text = field.value.trim();
    if (!text && empty) body[field.name] = JSON.parse(empty);
    if (!text || (needs && !form.elements[needs].value.trim())) continue;
    const value = READERS[kind] ? READERS[kind](text, field) : text;
    const [key, inner] = field.name.split(".");
    if (kind === "path") path += encodeURIComponent(text);
    else body[key] = inner ? { ...body[key], [inner]: value } : value;
  }
  return [method, path, body];
}

// The forms go, as the version that they were drawn from is no longer the latest.
function showSaved(answer, onward) {
  const saved = document.querySelector("#saved");
  for (const part of document.querySelectorAll(".editor, .heading .actions")) part.remove();
  for (const text of answer.notices) {
    const notice = Object.assign(document.createElement("p"), { className: "notice" });
    notice.textContent = text.replaceAll("`", "");
    saved.querySelector(".notices").append(notice);
  }
  if (answer.key) {
    saved.querySelector("h2").textContent = `Copy the key of ${answer.name} now`;
    saved.querySelector("#secret").textContent = answer.key;
    for (const part of saved.querySelectorAll(".secret, #copy")) part.hidden = false;
  }
  saved.querySelector("#onward").href = onward;
  saved.hidden = false;
  saved.focus();
}

async function save(form) {
  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    const answer = await send(...requestOf(form));
    const onward = form.dataset.then + encodeURIComponent(answer.name);
    if (answer.key || answer.notices.length > 0) showSaved(answer, onward);
    else location.assign(onward);
  } catch (error) {
    problem.textContent =
      error instanceof Refusal
        ? error.message
        : "no answer came, so it is not known whether this was done; it is safe to try again";
  } finally {
    form.ariaBusy = null;
  }
}

// Browsers offer the clipboard only over HTTPS and on localhost, so the key is also selected.
async function copyKey(button) {
  const secret = document.querySelector("#secret");
  getSelection().selectAllChildren(secret);
  try {
    await navigator.clipboard.writeText(secret.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected; now copy it";
  }
}

function showNoticesThatApply() {
  for (const part of document.querySelectorAll("[data-shown-if]")) {
    const [name, value] = part.dataset.shownIf.split("=");
    part.hidden = part.closest("form").elements[name].value !== value;
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.saves) return;
  event.preventDefault();
  if (!event.target.ariaBusy) save(event.target);
});
document.addEventListener("click", ({ target }) => {
  if (target.id === "copy") copyKey(target);
});
document.addEventListener("change", showNoticesThatApply);
addEventListener("pageshow", (event) => {
  // Back must not show a key a second time.
  if (event.persisted) location.reload();
  showNoticesThatApply();
});
addEventListener("pagehide", () => document.querySelector("#secret").replaceChildren());
