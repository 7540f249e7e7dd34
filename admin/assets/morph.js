// Brings a part of the page up to date.

// Changes only what differs, so that focus, selection, typed text and opened details stay.
export function morph(old, fresh) {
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
