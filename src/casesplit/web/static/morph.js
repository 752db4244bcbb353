// Brings a part of the page in line with new HTML. Elements that stay keep their focus, caret, scroll and fold.

export function morph(part, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  children(part, template.content);
}

const alike = (one, other) => one.nodeName === other.nodeName && one.id === other.id;

function children(parent, model) {
  const wanted = [...model.childNodes].filter((node) => node.nodeType !== Node.TEXT_NODE || node.data);
  const ids = new Set(wanted.map((node) => node.id));
  for (const old of [...parent.children]) if (old.id && !ids.has(old.id)) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    // An element with an id is looked for further on; any other is matched only where it stands.
    let old = next;
    while (node.id && old && !alike(old, node)) old = old.nextSibling;
    if (!old || !alike(old, node)) {
      parent.insertBefore(node, next);
      continue;
    }
    while (next !== old) next = dropped(next);
    update(old, node);
    next = old.nextSibling;
  }
  while (next) next = dropped(next);
}

function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function update(old, node) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if (old.matches(".mistake")) return; // mistakes come later, with the result
  const { value, checked } = node;
  const kept = ["open", "aria-invalid", "aria-pressed", "style"];
  for (const { name } of [...old.attributes]) if (!kept.includes(name) && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (!kept.includes(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.matches("textarea")) children(old, node);
  if (old.matches("[type=checkbox]")) old.checked = checked;
  else if (old.matches("[type=text], textarea, select") && old.value !== value) old.value = value;
}
