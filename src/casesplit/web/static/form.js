// Reading and changing a job's form. The server judges the values.

export const field = (form, key) => form.querySelector(`.field[data-key="${CSS.escape(key)}"]`);

export function values(form) {
  const data = new FormData(form);
  return Object.fromEntries([...new Set(data.keys())].map((name) => [name, data.getAll(name)]));
}

export function fill(form, given) {
  for (const [key, texts] of Object.entries(given)) {
    delete field(form, key).dataset.edited;
    field(form, key).querySelectorAll(`[name="${CSS.escape(key)}"]`).forEach((input, index) => {
      if (input.type === "checkbox") input.checked = texts.includes(input.value);
      else input.value = texts[index] ?? "";
    });
  }
}

// A field shows while the fields that it depends on show, and have the values that it asks for.
export function showRelevant(form) {
  const data = new FormData(form);
  for (const each of form.querySelectorAll(".field")) {
    const conditions = Object.entries(JSON.parse(each.dataset.when));
    each.hidden = !conditions.every(([key, wanted]) => wanted.includes(data.get(key)) && !field(form, key).hidden);
  }
  for (const group of form.querySelectorAll(".group")) group.hidden = !group.querySelector(".field:not([hidden])");
}

// A folded group opens if it holds a mistake.
export function mark(form, messages) {
  for (const each of form.querySelectorAll(".field")) {
    const message = messages[each.dataset.key] ?? "";
    const slot = each.querySelector(".mistake");
    if (slot.textContent !== message) slot.textContent = message;
    for (const input of each.querySelectorAll("input, select, textarea")) input.ariaInvalid = message ? "true" : null;
    if (message && each.closest("details")) each.closest("details").open = true;
  }
}

// Give the pickers the headings and codes of the visitor's table. What was picked stays, if it is still there.
export function offer(form, offers) {
  const current = values(form);
  for (const [key, choices] of Object.entries(offers)) {
    const each = field(form, key);
    if (each.dataset.offered === JSON.stringify(choices)) continue;
    each.dataset.offered = JSON.stringify(choices);
    const picked = current[key] ?? [];
    const select = each.querySelector("select");
    if (select) {
      select.replaceChildren(select.options[0], ...choices.map((name) => new Option(name, name)));
      select.value = choices.includes(picked[0]) ? picked[0] : "";
      continue;
    }
    each.querySelector(".ticks").replaceChildren(...choices.map((name) => {
      const [label, box] = [document.createElement("label"), document.createElement("input")];
      label.append(Object.assign(box, { type: "checkbox", name: key, value: name, checked: picked.includes(name) }), name);
      return label;
    }));
  }
}

export function showUpload(each, upload) {
  const box = each.querySelector(".upload");
  box.querySelector("[type=hidden]").value = upload?.token ?? "";
  box.querySelector(".filename").textContent = upload?.name ?? box.dataset.name;
  box.querySelector(".remove").hidden = !upload;
  const text = each.querySelector("textarea");
  if (text) text.hidden = Boolean(upload);
}

// What suited the example must not be applied, unnoticed, to the visitor's own data.
export function forgetExample(form) {
  for (const each of form.querySelectorAll("[data-example]:not([data-edited])")) {
    fill(form, { [each.dataset.key]: [] });
    each.dataset.edited = "yes";
  }
}

export function restoreExample(form) {
  for (const each of form.querySelectorAll("[data-example]")) {
    const example = { [each.dataset.key]: JSON.parse(each.dataset.example) };
    if (each.dataset.offered) offer(form, example);
    fill(form, example);
  }
}
