// Shows one job at a time, sends its form to the server as it changes, and shows what comes back.

import { field, fill, forgetExample, mark, offer, restoreExample, showRelevant, showUpload, values } from "./form.js";

const TYPING_MS = 15;
const TYPING_A_DOCUMENT_MS = 250;
const MISTAKE_MS = 450; // "6" on the way to "60%" is not yet a mistake
const { mostMegabytes, mostPasted } = document.body.dataset;
const templates = new Map([...document.querySelectorAll("template")].map((each) => [each.dataset.job, each]));
const jobs = new Map();
let current;
let session;

const tell = (name, value) => Shiny.setInputValue(name, value, { priority: "event" });

function jobNamed(name) {
  if (!jobs.has(name)) jobs.set(name, new Job(name));
  return jobs.get(name);
}

class Job {
  serial = 0;
  chart = "";

  constructor(name) {
    this.name = name;
    this.section = document.importNode(templates.get(name).content, true).firstElementChild;
    this.form = this.find("form");
    this.form.querySelectorAll(".upload").forEach((box) => showUpload(box.closest(".field")));
    // The form goes to Shiny as one input: its own bindings would wait 250 ms after each key.
    for (const input of this.form.elements) input.toggleAttribute("data-shiny-no-bind-input");
    showRelevant(this.form);
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.addEventListener("input", ({ target }) => this.typed(target));
    this.section.addEventListener("click", (event) => this.clicked(event));
  }

  find(selector) {
    return this.section.querySelector(selector);
  }

  // One of: new, waiting, working, done, mistaken, cancelled. A result that is out of date cannot be used.
  set state(state) {
    this.section.dataset.state = state;
    const stale = ["working", "mistaken", "cancelled"].includes(state) || (state === "waiting" && this.stale);
    this.stale = stale;
    for (const part of this.section.querySelectorAll(".result")) part.inert = stale;
  }

  typed(input) {
    if (input.type === "file") return void this.upload(input);
    input.closest(".field").dataset.edited = "yes";
    if (input.closest("[data-is-data]")) forgetExample(this.form);
    showRelevant(this.form);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.send(), input.matches(".document") ? TYPING_A_DOCUMENT_MS : TYPING_MS);
  }

  send() {
    clearTimeout(this.timer);
    const usesDesign = this.name !== "design" && this.form.elements.plan?.value.startsWith("design");
    const request = { values: values(this.form), design: usesDesign ? values(jobNamed("design").form) : {} };
    const text = JSON.stringify(request);
    if (!session || text === this.sent) return;
    this.sent = text;
    this.serial += 1;
    const long = [...this.form.querySelectorAll("input, textarea")].find((input) => input.value.length > mostPasted);
    if (long) return this.refuse({ [long.name]: "This is too long to paste; upload it as a file." });
    if (this.section.dataset.state !== "working") this.state = "waiting";
    this.section.ariaBusy = "true";
    tell("form", { job: this.name, serial: this.serial, chart: this.chart, ...request });
  }

  hear(news) {
    if (news.serial !== this.serial) return;
    if (news.offers) {
      offer(this.form, news.offers);
      this.send();
    } else if ("progress" in news && this.section.dataset.state !== "done") {
      this.state = "working";
      this.find(".notice").textContent = "";
      if (news.progress === null) this.find("progress").removeAttribute("value");
      else this.find("progress").value = news.progress;
    } else if ("progress" in news) {
      this.find(".chart").classList.add("late");
    } else if (news.mistakes) {
      setTimeout(() => news.serial === this.serial && this.refuse(news.mistakes), MISTAKE_MS);
    } else if (news.parts) {
      this.show(news);
    } else {
      this.find(".chart").innerHTML = news.chart;
      if (news.excuse) this.find(".chart").textContent = news.excuse;
      this.find(".chart").classList.remove("late");
      this.section.ariaBusy = null;
    }
  }

  show({ parts, chosen, plan }) {
    const methodsOpen = this.find(".methods")?.open;
    for (const [name, html] of Object.entries(parts)) this.find(`[data-part=${name}]`).innerHTML = html;
    this.find(".methods").open = methodsOpen;
    this.find(".figure").hidden = !chosen;
    if (this.stale) this.find(".chart").classList.add("late");
    if (!chosen) this.section.ariaBusy = null;
    this.press(chosen);
    mark(this.form, {});
    this.find(".notice").textContent = "";
    this.state = "done";
    // Whoever turns from the form to the plan file finds the same plan there, until they edit it.
    const text = this.form.elements.plan_file;
    if (plan && text && !text.closest("[data-edited]") && this.form.elements.plan.value !== "file") text.value = plan;
  }

  refuse(messages) {
    mark(this.form, messages);
    const labels = Object.keys(messages).filter(Boolean)
      .map((key) => field(this.form, key).querySelector("legend, .label, label").textContent);
    this.find(".notice").textContent = messages[""] ?? `To get a result, check: ${labels.join(", ")}.`;
    this.state = "mistaken";
    this.section.ariaBusy = null;
  }

  press(chart) {
    for (const button of this.section.querySelectorAll("button[data-chart]")) {
      button.ariaPressed = String(button.dataset.chart === chart);
    }
  }

  clicked(event) {
    const control = event.target.closest("button, a[download]");
    if (!control) return;
    if (control.dataset.preset) {
      fill(this.form, JSON.parse(control.dataset.preset));
      showRelevant(this.form);
      this.send();
    } else if (control.dataset.chart) {
      this.press((this.chart = control.dataset.chart));
      this.section.ariaBusy = "true";
      tell("chart", { job: this.name, chart: this.chart });
    } else if (control.matches(".cancel")) {
      this.serial += 1;
      tell("cancel", this.name);
      this.state = "cancelled";
      this.section.ariaBusy = null;
      this.find(".again").focus();
    } else if (control.matches(".again")) {
      this.sent = undefined;
      this.send();
    } else if (control.matches(".remove")) {
      const each = control.closest(".field");
      fetch(this.slot(each), { method: "DELETE" });
      showUpload(each);
      if (each.matches("[data-is-data]")) restoreExample(this.form);
      each.querySelector("[type=file]").focus();
      this.send();
    } else if (control.matches(".copy")) {
      navigator.clipboard.writeText(control.nextElementSibling.textContent).then(() => (control.textContent = "Copied"));
    } else if (control.matches("a")) {
      event.preventDefault();
      this.download(control);
    }
  }

  slot(each) {
    return `visits/${session}/uploads/${this.name}.${each.dataset.key}`;
  }

  async upload(input) {
    const [each, file] = [input.closest(".field"), input.files[0]];
    if (!file) return;
    const label = each.querySelector(".filename");
    const before = label.textContent;
    try {
      if (file.size > mostMegabytes * 1e6) {
        throw new Error(`The file is over the limit of ${mostMegabytes} MB; use the command line for a file this large.`);
      }
      label.textContent = `Reading ${file.name}`;
      const reply = await fetch(`${this.slot(each)}?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file });
      if (!reply.ok) throw new Error(await reply.text());
      showUpload(each, await reply.json());
      if (each.matches("[data-is-data]")) forgetExample(this.form);
      this.send();
    } catch (error) {
      label.textContent = before;
      this.serial += 1;
      this.sent = undefined;
      this.refuse({ [each.dataset.key]: error.message });
    }
    input.value = "";
  }

  // Fetched, not followed, so that a slow report shows that it is coming and a refusal shows its reason.
  async download(link) {
    link.ariaBusy = "true";
    try {
      const reply = await fetch(link.href);
      if (!reply.ok) throw new Error(await reply.text());
      const name = decodeURIComponent(reply.headers.get("Content-Disposition").split("''")[1]);
      const href = URL.createObjectURL(await reply.blob());
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      this.find(".notice").textContent = error.message;
    }
    link.ariaBusy = null;
  }
}

function route() {
  const name = templates.has(location.hash.slice(1)) ? location.hash.slice(1) : templates.keys().next().value;
  const { page } = templates.get(name).dataset;
  const cameByTab = document.activeElement.closest(".heading");
  current = jobNamed(name);
  document.querySelector("main").replaceChildren(current.section);
  if (cameByTab) current.find(".heading [aria-current]")?.focus();
  for (const link of document.querySelectorAll("header a")) {
    link.ariaCurrent = link.dataset.page === page ? "page" : null;
    if (link.ariaCurrent) link.hash = name;
  }
  document.title = `${current.find("h1").textContent} - casesplit`;
  current.send();
}

addEventListener("hashchange", route);
document.querySelector("#skip").addEventListener("click", () => current.find(".lead").focus());
Shiny.addCustomMessageHandler("news", (news) => jobs.get(news.job).hear(news));
Shiny.initializedPromise.then(() => {
  session = Shiny.shinyapp.config.sessionId;
  current.send();
});
jQuery(document).on("shiny:disconnected", () => {
  document.querySelector("#stopped").hidden = false;
  session = undefined;
  for (const job of jobs.values()) job.refuse({ "": "" });
});
route();
