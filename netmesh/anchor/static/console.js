// The console's session: the credential, the connection, and which view is shown.

import { connect } from "./netmesh.js";
import { Catalogue } from "./console-catalogue.js";
import { byId, el, notice, sentence } from "./console-dom.js";
import { toolPane } from "./console-tool.js";

const SAVED = "netmesh.console.credential";
const KEPT_PANES = 20;
const FOR_GOOD = ["expired", "revoked", "spent"];
const CARRIERS = { webrtc: "WebRTC", websocket: "WebSocket" };
const STATES = {
  connecting: "Connecting…",
  connected: "Connected",
  reconnecting: "Reconnecting…",
  closed: "Not connected",
};

let client = null;
let catalogue = null;
/** Tools that were opened, oldest first, so that their input and calls outlast a look at another. */
const panes = new Map();

async function enter(credential) {
  byId("enter").disabled = true;
  byId("refusal").hidden = true;
  try {
    client = await connect(credential, { url: new URL(".", location).href, onstate: showState });
  } catch (error) {
    const isDead = FOR_GOOD.includes(error.code);
    if (isDead && credential === saved) save(null);
    showDoor(error, isDead ? "" : credential);
    return;
  } finally {
    byId("enter").disabled = false;
  }
  save(credential);
  byId("credential").value = "";
  byId("door").hidden = true;
  byId("desk").hidden = false;
  catalogue = new Catalogue(client);
  showState(client);
  route();
}

function showDoor(error, credential = "") {
  catalogue?.stop();
  client = catalogue = null;
  panes.clear();
  for (const id of ["tools", "tool", "facts"]) byId(id).replaceChildren();
  byId("session").togglePopover(false);
  byId("desk").hidden = true;
  byId("door").hidden = false;
  byId("refusal").hidden = !error;
  byId("refusal").textContent = error ? sentence(error.message) : "";
  byId("credential").value = credential;
  byId(credential ? "enter" : "credential").focus();
  showState({ state: "closed" });
}

function showState(source) {
  const { state, carrier, error } = source;
  byId("state").dataset.state = state;
  byId("state").textContent = STATES[state] + (carrier ? ` · ${CARRIERS[carrier]}` : "");
  byId("state").disabled = !client;
  byId("outage").hidden = state !== "reconnecting";
  byId("outage").textContent = "The anchor is out of reach. New calls wait until it is back.";
  if (source !== client) return;
  if (state === "closed") {
    showDoor(error);
  } else if (state === "connected") {
    showFacts();
    catalogue.load();
  }
}

function showFacts() {
  const facts = {
    "May use": client.capabilities.join("\n") || "nothing",
    Until: client.expiresAt.toLocaleString(),
    "This browser": client.key,
    Anchor: client.anchor,
  };
  const rows = Object.entries(facts).flatMap(([name, value]) => [
    el("dt", {}, name),
    el("dd", { className: "code" }, value),
  ]);
  byId("facts").replaceChildren(...rows);
}

/** The fragment, which no server sees, is `#/CAP_ID` or a credential. */
function route() {
  const fragment = new URLSearchParams(`v=${location.hash.slice(1)}`).get("v");
  if (fragment.startsWith("net-bootstrap:")) {
    history.replaceState(null, "", location.pathname);
    client?.close();
    // It waits for a click, so that a program that previews links does not spend it.
    showDoor(null, fragment);
    return;
  }
  if (!client) return;
  const capId = fragment.slice(1);
  byId("desk").classList.toggle("chosen", Boolean(capId));
  catalogue.select(capId);
  if (capId) openTool(capId);
  else show(el("p", { className: "blank" }, "Choose a tool to read its schema and call it."));
}

async function openTool(capId) {
  const from = catalogue;
  const isWanted = () => from === catalogue && from.selected === capId;
  if (!panes.get(capId)?.isBusy()) {
    if (!panes.has(capId)) show(el("p", { className: "blank" }, "Loading…"));
    try {
      const tool = await client.describe(capId);
      if (!isWanted()) return;
      const described = JSON.stringify(tool);
      if (panes.get(capId)?.described !== described) {
        panes.set(capId, { ...toolPane(client, tool), described });
      }
    } catch (error) {
      if (isWanted()) show(notice("bad", sentence(error.message)));
      return;
    }
  }
  show(panes.get(capId).element);
  for (const [id, pane] of panes) {
    if (panes.size > KEPT_PANES && id !== capId && !pane.isBusy()) panes.delete(id);
  }
}

function show(element) {
  byId("tool").replaceChildren(element);
  byId("stage").scrollTop = 0;
}

/** Once redeemed, a credential is of no use without this browser's key. Null forgets it. */
function save(credential) {
  withStorage(() => {
    for (const store of [localStorage, sessionStorage]) store.removeItem(SAVED);
    const store = byId("remember").checked ? localStorage : sessionStorage;
    if (credential) store.setItem(SAVED, credential);
  });
}

function withStorage(use) {
  try {
    return use();
  } catch {
    return null; // The browser allows this site no storage.
  }
}

byId("connect").onsubmit = (event) => {
  event.preventDefault();
  enter(byId("credential").value);
};
byId("credential").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId("enter").click();
};
byId("forget").onclick = () => {
  save(null);
  history.replaceState(null, "", location.pathname);
  client.close();
};
addEventListener("hashchange", route);

const forThisTab = withStorage(() => sessionStorage.getItem(SAVED));
const saved = forThisTab ?? withStorage(() => localStorage.getItem(SAVED));
byId("remember").checked = !forThisTab;
route();
if (byId("door").hidden) {
  if (saved) enter(saved);
  else showDoor();
}
