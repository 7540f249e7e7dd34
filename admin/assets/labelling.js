// Labels a queue of items one at a time. What an item is, and how its label is stored, is the
// caller's: see `audit.js`.
//
// One thing happens at a time. An answer is taken only while its item is on the screen and nothing
// is under way. A correction waits its turn, and then applies to the last label that was given.

import { fetchPage, Refusal } from "./api.js";

// The next item never shows sooner, so the second half of a double click finds nothing to label.
const LEAST_TURN_MS = 400;
const RETRY_PAUSES_MS = [300, 1000, 3000];

const pause = (millis) => new Promise((resume) => setTimeout(resume, millis));
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// A label has an id of its own, so sending it again is safe.
async function persistently(request) {
  for (const millis of RETRY_PAUSES_MS) {
    try {
      return await request();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      await pause(millis);
    }
  }
  return request();
}

// `kind` has `card`, the id of the item's card, and these functions:
//   give({id, item, answer, replaces}) and withdraw(label) send a change;
//   describe(label), describeCorrection(label) and correct(answer) word and make a correction.
export function label(kind) {
  const card = () => document.getElementById(kind.card);
  const [problem, panel] = ["#label-problem", "#last-label"].map((it) =>
    document.querySelector(it),
  );
  let [work, turns, last, shownId] = [Promise.resolve(), 0, null, newId()];

  function inTurn(task) {
    turns += 1;
    card().ariaBusy = "true";
    work = work.then(async () => {
      problem.textContent = "";
      await task().catch((error) => {
        problem.textContent =
          error instanceof Refusal
            ? error.message
            : "no answer came, so it is not known whether that was saved; it is safe to try again";
      });
      turns -= 1;
      if (turns === 0) card().ariaBusy = null;
    });
  }

  function showLast(text) {
    const name = document.createElement("code");
    name.textContent = last.item;
    panel.querySelector("[role=status]").replaceChildren(name, ` ${text}.`);
    panel.querySelector("[data-corrects] span").textContent = kind.describeCorrection(last);
    panel.querySelector(".actions").hidden = last.isWithdrawn === true;
    panel.hidden = false;
  }

  // A reload then shows the same item, and still names the last label.
  function rememberPlace() {
    const address = new URL(card().dataset.here, location.href);
    if (last && !last.isWithdrawn) address.searchParams.set("labelled", last.item);
    history.replaceState(null, "", address);
  }

  async function moveTo(address, notBefore) {
    const page = await persistently(() => fetchPage(address)).catch(() => null);
    await notBefore;
    if (!page) {
      problem.textContent = "the next one could not be loaded; reload the page";
      return;
    }
    const [next, focused] = [page.getElementById(kind.card), document.activeElement];
    card().replaceWith(next);
    shownId = newId();
    rememberPlace();
    // Somebody who labels by Tab and Enter stays on their button.
    const shortcut = focused.isConnected ? null : focused.ariaKeyShortcuts;
    if (shortcut) next.querySelector(`[aria-keyshortcuts="${shortcut}"]`)?.focus();
  }

  async function give(given) {
    last = { ...given, stored: await persistently(() => kind.give(given)) };
    showLast(kind.describe(last));
  }

  async function answerShown(answer) {
    const [{ item, done }, turn] = [card().dataset, pause(LEAST_TURN_MS)];
    try {
      await give({ id: shownId, item, answer });
    } catch (error) {
      // Somebody else was first. Their label stands, and this person goes on.
      if (error.status !== 409) throw error;
      problem.textContent = error.message;
    }
    await moveTo(done, turn);
  }

  async function correctLast() {
    if (!last || last.isWithdrawn) return;
    // The id is kept until it has worked, so that trying again sends the same label.
    last.nextId ??= newId();
    const { item, answer, nextId, stored } = last;
    await give({ id: nextId, item, answer: kind.correct(answer), replaces: stored });
  }

  async function withdrawLast() {
    if (!last || last.isWithdrawn) return;
    await persistently(() => kind.withdraw(last));
    last.isWithdrawn = true;
    showLast("has no label now, and waits for one again");
    rememberPlace();
    if (!card().dataset.item) await moveTo(card().dataset.here);
  }

  document.addEventListener("click", (event) => {
    const control = event.target.closest(
      "[data-answer], [data-moves], [data-corrects], [data-withdraws]",
    );
    if (!control) return;
    event.preventDefault();
    const { answer, moves, corrects, withdraws } = control.dataset;
    if (event.detail > 1) return;
    if (corrects !== undefined) inTurn(correctLast);
    else if (withdraws !== undefined) inTurn(withdrawLast);
    else if (turns > 0) return;
    else if (moves !== undefined) inTurn(() => moveTo(control.href));
    else inTurn(() => answerShown(JSON.parse(answer)));
  });
  rememberPlace();
}
