// Sends a person's label on a pair, and shows the next pair.

import { fetchPage, Refusal, send } from "./api.js";

const POLL_MS = 2000;

export function review() {
  const card = () => document.querySelector("#review");
  // The pairs that this page has labelled, which undo takes back from the last.
  const labelled = [];
  let isBusy = false;

  function show(problem = "") {
    const undo = card().querySelector("[data-undo]");
    if (undo) undo.disabled = labelled.length === 0;
    card().querySelector(".problem")?.replaceChildren(problem);
  }

  // Nothing of one pair, such as its scroll position, may carry over to the next.
  async function redraw() {
    const fresh = (await fetchPage(location.href)).querySelector("#review");
    card().replaceWith(document.adoptNode(fresh));
  }

  // A key that is pressed before the next pair is shown would label a pair that nobody has read.
  async function act(change) {
    if (isBusy) return;
    isBusy = true;
    card().ariaBusy = "true";
    let problem = "";
    try {
      await change().catch((error) => {
        if (!(error instanceof Refusal)) throw error;
        problem = error.message;
      });
      await redraw();
      scrollTo(0, 0);
    } catch {
      problem = "no answer came; it is safe to try again";
    }
    card().ariaBusy = null;
    show(problem);
    isBusy = false;
  }

  const labelOf = (pair) => `${card().dataset.pairs}/${pair}/label`;

  async function label(acceptable) {
    const { pair } = card().dataset;
    await send("PUT", labelOf(pair), acceptable);
    if (labelled.at(-1) !== pair) labelled.push(pair);
  }

  async function undo() {
    await send("DELETE", labelOf(labelled.at(-1)), {});
    labelled.pop();
  }

  document.addEventListener("click", ({ target }) => {
    const choice = target.closest("[data-label]");
    if (choice) act(() => label(JSON.parse(choice.dataset.label)));
    if (target.closest("[data-undo]")) act(undo);
  });

  setInterval(async () => {
    const isIdle = () => !isBusy && !("pair" in card().dataset || "final" in card().dataset);
    if (document.hidden || !isIdle()) return;
    const page = await fetchPage(location.href).catch(() => null);
    if (!page || !isIdle()) return;
    card().replaceWith(document.adoptNode(page.querySelector("#review")));
    show();
  }, POLL_MS);
}
