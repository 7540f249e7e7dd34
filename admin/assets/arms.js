// The arms of a new experiment: the traffic whose model is control, and the list of candidates.

import { read, textOf } from "./fields.js";

const withoutProvider = (target) => target.slice(target.indexOf("/") + 1);

// What may stand in the name of an experiment or an arm.
const slug = (target) =>
  withoutProvider(target)
    .replace(/[^\w.-]+/g, "-")
    .replace(/^\./, "")
    .slice(0, 50);

export function keepCandidates(form) {
  const [list, add] = [form.querySelector("#candidates"), form.querySelector("#add-candidate")];
  const showButtons = () => {
    const rows = list.children.length;
    add.hidden = rows >= Number(add.dataset.most);
    for (const button of list.querySelectorAll("[data-removes]")) button.hidden = rows === 1;
  };
  add.addEventListener("click", () => {
    list.append(form.querySelector("#candidate").content.cloneNode(true));
    showButtons();
    list.lastElementChild.querySelector("input").focus();
  });
  list.addEventListener("click", ({ target }) => {
    if (!target.matches("[data-removes]")) return;
    target.closest(".candidate").remove();
    showButtons();
    add.focus();
  });
}

// Each candidate's model, and whether its requests are edited.
export function outlineCandidates(form) {
  return [...form.querySelectorAll(".candidate")].map((row) => {
    const [model, ...edits] = [...row.querySelectorAll("[data-part]")].map(textOf);
    return { model, isEdited: edits.some(Boolean) };
  });
}

// The route to test and its target, and whether the route has yet to be made.
export function traffic(form) {
  const { traffic: choice, control: typed, route: named } = form.elements;
  const { route, sent, control = textOf(typed) } = choice.selectedOptions[0].dataset;
  const usual = withoutProvider(control);
  return {
    control,
    usual,
    isNew: route === undefined,
    route: route ?? sent ?? (textOf(named) || usual),
  };
}

// The plan's keys for all of this.
export function armKeys(form) {
  const targets = [...form.querySelectorAll(".candidate")].map((row) => {
    const parts = [...row.querySelectorAll("[data-part]")];
    return Object.fromEntries(parts.map((field) => [field.dataset.part, read(field)]));
  });
  const named = new Map();
  for (const target of targets) {
    let name = slug(target.model);
    for (let nth = 2; named.has(name) || name === "control"; nth++) {
      name = `${slug(target.model)}-${nth}`;
    }
    named.set(name, target);
  }
  const { route, control, isNew } = traffic(form);
  return {
    name: textOf(form.elements.name) || `try-${slug(targets[0].model)}`,
    route,
    route_target: isNew ? control : undefined,
    ...(named.size > 1 ? { candidates: Object.fromEntries(named) } : { candidate: targets[0] }),
  };
}
