// Sends a form to the API as JSON, and shows in the form what went wrong.

import { Refusal, send } from "./api.js";

// People write money with its sign.
export function textOf(field) {
  const text = field.value.trim();
  return field.dataset.kind === "money" ? text.replace(/^\$\s*/, "") : text;
}

function bodyOf(form) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of form.querySelectorAll("[name]:enabled")) {
    const [text, kind] = [textOf(field), field.dataset.kind ?? field.type];
    if (!text) continue;
    if (kind === "number") body[field.name] = Number(text);
    else if (kind === "list") body[field.name] = text.split(/\s*,\s*/).filter(Boolean);
    else body[field.name] = text;
  }
  return body;
}

// Returns the API's answer, or nothing once the form shows a problem. `prepare` may throw one.
export async function submit(form, prepare) {
  if (form.ariaBusy) return undefined;
  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    await prepare?.();
    const answer = await send(form.dataset.method ?? "POST", form.dataset.posts, bodyOf(form));
    // A rollback that the other replicas have not heard of must not pass as done.
    if (answer.warning) throw new Refusal(answer.warning);
    return answer;
  } catch (error) {
    problem.textContent =
      error instanceof Refusal
        ? error.message
        : "no answer came, so it is not known whether this was done; it is safe to try again";
    return undefined;
  } finally {
    form.ariaBusy = null;
  }
}
