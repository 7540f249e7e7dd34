// Reads a form's fields as JSON, and shows only those that apply.

import { Refusal } from "./api.js";

// People write money with its sign, and with commas between thousands.
export function textOf(field) {
  const text = field.value.trim();
  if (field.dataset.kind !== "money") return text;
  const amount = text.replace(/^(-?)\$\s*/, "$1");
  return /^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(amount) ? amount.replaceAll(",", "") : amount;
}

// What is not JSON is text, so that `low` needs no quotes.
function literal(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function tableOf(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const entries = lines.map((line) => {
    const [, name, value] = line.match(/^\s*("(?:[^"\\]|\\.)*"|[^=]+?)\s*=\s*(\S.*?)\s*$/) ?? [];
    if (!name) throw new Refusal(`write "${line.trim()}" as name = value`);
    return [name.startsWith('"') ? literal(name) : name, literal(value)];
  });
  return Object.fromEntries(entries);
}

// A field's value by its `data-kind` or its type, or nothing if it is empty.
export function read(field) {
  const [text, kind] = [textOf(field), field.dataset.kind ?? field.type];
  if (!text) return undefined;
  if (kind === "number") return Number(text);
  if (kind === "list") return text.split(/\s*,\s*/).filter(Boolean);
  if (kind === "table") return tableOf(text);
  return kind === "json" ? literal(text) : text;
}

// A dotted name reaches into objects. A field with `data-needs` is sent only beside that one.
export function bodyOf(form) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of form.querySelectorAll("[name]:enabled")) {
    const [value, needed] = [read(field), field.dataset.needs];
    if (value === undefined || (needed && !textOf(form.elements[needed]))) continue;
    const path = field.name.split(".");
    const last = path.pop();
    let holder = body;
    for (const name of path) {
      holder[name] ??= {};
      holder = holder[name];
    }
    holder[last] = value;
  }
  return body;
}

// A part with `data-when="a=1 b=2, c=3"` is shown, and its fields sent, only while both of the first
// two hold, or the third. A condition on a field that is not shown does not hold.
export function showFieldsThatApply(form) {
  const holds = (condition) => {
    const [key, value] = condition.split("=");
    return form.elements[key].value === value && !form.elements[key].disabled;
  };
  for (const part of form.querySelectorAll("[data-when]")) {
    part.hidden = !part.dataset.when.split(", ").some((all) => all.split(" ").every(holds));
    for (const field of part.querySelectorAll("input, select, textarea")) {
      field.disabled = part.hidden;
    }
  }
}

// Opens the panels around a field, which a browser cannot point at while it is folded away.
export function unfold(field) {
  let panel = field.closest("details");
  for (; panel; panel = panel.parentElement.closest("details")) panel.open = true;
}
