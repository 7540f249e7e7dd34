// Sends a form to the API as JSON, and shows in the form what went wrong.

import { Refusal, send } from "./api.js";
import { bodyOf, unfold } from "./fields.js";

// The API's messages name the key at fault before any other.
function unfoldFieldAtFault(form, message) {
  const fields = [...form.querySelectorAll("[name]:enabled")];
  const named = (word) => fields.find((field) => field.name === word);
  const field = (message.match(/\w+(\.\w+)*/g) ?? []).map(named).find(Boolean);
  if (field) unfold(field);
}

// Returns the API's answer, or nothing once the form shows a problem. `prepare` may throw one, or
// return more keys for the body.
export async function submit(form, prepare) {
  if (form.ariaBusy) return undefined;
  const problem = form.querySelector(".problem");
  problem.textContent = "";
  form.ariaBusy = "true";
  try {
    const more = await prepare?.();
    const body = { ...bodyOf(form), ...more };
    const answer = await send(form.dataset.method ?? "POST", form.dataset.posts, body);
    // A rollback that the other replicas have not heard of must not pass as done.
    if (answer.warning) throw new Refusal(answer.warning);
    return answer;
  } catch (error) {
    problem.textContent =
      error instanceof Refusal
        ? error.message
        : "no answer came, so it is not known whether this was done; it is safe to try again";
    if (error instanceof Refusal) unfoldFieldAtFault(form, error.message);
    return undefined;
  } finally {
    form.ariaBusy = null;
  }
}
