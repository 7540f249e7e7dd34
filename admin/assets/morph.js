// Brings a part of the page up to date.

// Changes only what differs, so that focus, selection, typed text and opened details stay. An
// element keeps its identity when others come or go beside it.
export function morph(old, fresh) {
  const partners = pair([...old.children], [...fresh.children]);
  const kept = new Set(partners.values());
  for (const child of [...old.children]) if (!kept.has(child)) child.remove();
  let place = old.firstChild;
  for (const next of [...fresh.childNodes]) {
    if (next instanceof Element) place = placeElement(old, place, partners.get(next), next);
    else if (place?.nodeType !== next.nodeType) old.insertBefore(next, place);
    else {
      if (place.nodeValue !== next.nodeValue) place.nodeValue = next.nodeValue;
      place = place.nextSibling;
    }
  }
  while (place) place = remove(place);
}

// Returns the node that followed it.
function remove(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// Puts `next`, or its old partner, before `place`. Returns the place for what follows.
function placeElement(parent, from, partner, next) {
  let place = from;
  if (!partner) {
    parent.insertBefore(next, place);
    return place;
  }
  while (place && !(place instanceof Element)) place = remove(place);
  morphElement(partner, next);
  if (partner === place) return place.nextSibling;
  if (!partner.contains(document.activeElement)) {
    parent.insertBefore(partner, place);
    return place;
  }
  // Moving an element takes its focus away, so the ones in its way move behind it.
  const passed = [];
  for (; place !== partner; place = place.nextSibling) passed.push(place);
  partner.after(...passed);
  return partner.nextSibling;
}

function firstText(element) {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode.nodeValue.trim();
    if (text) return text;
  }
  return "";
}

const firstLink = (element) =>
  (element.matches("a") ? element : element.querySelector("a"))?.getAttribute("href");

// What makes two elements the same, from the surest sign to the weakest. A link that has neither
// its text nor its address is another link.
const LIKENESSES = [
  (element) => `${firstText(element)}\n${firstLink(element)}`,
  firstLink,
  firstText,
  (element) => element.getAttribute("class") ?? (element.matches("a") ? undefined : ""),
  (element) => (element.matches("a") ? undefined : ""),
];

// Maps each fresh element to the old one that shows the same thing.
function pair(olds, freshes) {
  const [partners, free] = [new Map(), new Set(olds)];
  for (const likeness of LIKENESSES) {
    if (free.size === 0 || partners.size === freshes.length) break;
    const keyOf = (element) => {
      const sign = likeness(element);
      // A focused button must never turn into one that does something else, nor an entry with a
      // `data-key` into another.
      const { opens, key } = element.dataset;
      const identity = [element.nodeName, element.getAttribute("id"), opens, key];
      return sign === undefined ? undefined : JSON.stringify([...identity, sign]);
    };
    const waiting = Map.groupBy(free, keyOf);
    waiting.delete(undefined);
    for (const next of freshes.filter((it) => !partners.has(it))) {
      const partner = waiting.get(keyOf(next))?.shift();
      if (partner && free.delete(partner)) partners.set(next, partner);
    }
  }
  return partners;
}

function morphElement(node, next) {
  // A panel opens when its turn comes, and only a person closes one.
  if ("next" in next.dataset && !("next" in node.dataset)) node.open = true;
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morph(node, next);
}
