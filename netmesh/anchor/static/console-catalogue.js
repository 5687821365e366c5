// The list of tools that the browser may call, searched at the anchor a page at a time.

import { byId, el, sentence } from "./console-dom.js";

const PAGE = 50;
const TYPING_PAUSE = 100;
const RETRY_PAUSE = 3000;
const SUMMARY_LENGTH = 200;

export class Catalogue {
  selected = "";
  #client;
  #rows = [];
  #asking = null;
  #timer = 0;

  constructor(client) {
    this.#client = client;
    byId("query").value = "";
    byId("query").oninput = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.load(), TYPING_PAUSE);
    };
    byId("query").onkeydown = async (event) => {
      if (event.key === "Enter" && (await this.load())) byId("tools").querySelector("a")?.click();
    };
    byId("refresh").onclick = () => this.load();
    byId("more").onclick = () => this.load(this.#rows.length);
  }

  /** Resolves to whether the list now shows the answer. */
  async load(offset = 0) {
    this.stop();
    const { signal } = (this.#asking = new AbortController());
    const query = byId("query").value.trim();
    if (!this.#rows.length) byId("count").textContent = "Searching…";
    try {
      const found = await this.#client.search(query, { offset, limit: PAGE, signal });
      if (signal.aborted) return false;
      this.#draw(query, [...this.#rows.slice(0, offset), ...found.capabilities], found);
      const mayYetCome = found.incomplete || !(found.total || query); // A provider may be starting.
      if (mayYetCome && this.#rows.length <= PAGE) {
        // An animation frame does not come while the tab is hidden.
        const again = () => requestAnimationFrame(() => signal.aborted || this.load());
        this.#timer = setTimeout(again, RETRY_PAUSE);
      }
      return true;
    } catch (error) {
      if (!signal.aborted) byId("count").textContent = sentence(error.message);
      return false;
    }
  }

  stop() {
    clearTimeout(this.#timer);
    this.#asking?.abort();
  }

  select(capId) {
    this.selected = capId;
    for (const link of byId("tools").querySelectorAll("a")) {
      link.ariaCurrent = link.title === capId ? "page" : null;
    }
  }

  #draw(query, rows, { total, incomplete }) {
    const count = `${total.toLocaleString()} ${total === 1 ? "tool" : "tools"}`;
    byId("count").textContent = count + (incomplete ? "; some providers did not answer" : "");
    byId("more").hidden = rows.length >= total;
    if (total && JSON.stringify(rows) === JSON.stringify(this.#rows)) return; // Keeps the focus.
    this.#rows = rows;
    const items = total ? rows.map(row) : [el("li", { className: "hint" }, this.#why(query))];
    byId("tools").replaceChildren(...items);
    this.select(this.selected);
  }

  #why(query) {
    if (query) return "No tool has any of these words.";
    if (!this.#client.capabilities.length) return "This credential names no capability.";
    return (
      "No provider that is online offers this browser a tool that its credential names. " +
      "A provider has to admit this anchor, with --allow-anchor."
    );
  }
}

function row(tool) {
  const href = `#/${encodeURIComponent(tool.cap_id).replaceAll("%2F", "/")}`;
  const link = el(
    "a",
    { href, title: tool.cap_id },
    el("strong", {}, tool.name),
    el("small", {}, [tool.service, tool.member].filter(Boolean).join(" on ")),
    tool.description && el("span", {}, tool.description.slice(0, SUMMARY_LENGTH)),
  );
  return el("li", {}, link);
}
