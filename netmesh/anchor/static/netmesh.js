// The browser client of netmesh. netmesh.d.ts describes it, and docs/browser.md its protocol.

const PREFIX = "net-bootstrap:";
const KIB = 1024;
const BULK = 32 * KIB;
const MAX_REQUEST = 8 * KIB * KIB;
const MAX_IN_FLIGHT = 256;
const HALF_WINDOW = 16;
const TIME_TO_OPEN = 12_000;
const TIME_TO_RECONNECT = 30_000;
const PING_AFTER = 10_000;
const PASSING = ["unreachable", "unavailable", "timeout", "rate_limited", "full", "ledger_full"];

const { subtle } = crypto;
const utf8 = (text) => new TextEncoder().encode(text);
const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
const fromHex = (text) => Uint8Array.from(text.match(/../g), (pair) => parseInt(pair, 16));
const base64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const raw = async (key) => new Uint8Array(await subtle.exportKey("raw", key));
const sha256 = (bytes) => subtle.digest("SHA-256", bytes);
const route = (url, path) => url.replace(/\/*$/, path);

function join(parts) {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.byteLength, 0));
  parts.reduce((at, part) => (whole.set(new Uint8Array(part), at), at + part.byteLength), 0);
  return whole;
}

export class MeshError extends Error {
  name = "MeshError";
  constructor(code, message, mayHaveRun = false) {
    super(message);
    this.code = code;
    this.mayHaveRun = mayHaveRun;
  }
}

const errorOf = (report) => new MeshError(report.code, report.message, report.may_have_run);
const abortOf = (signal, mayHaveRun) =>
  signal.reason?.name === "TimeoutError"
    ? new MeshError("timeout", "the time ran out", mayHaveRun)
    : new MeshError("cancelled", "it was cancelled", mayHaveRun);

/** Tasks that wait, in order, for something to change. */
class Waiters extends Set {
  wait(signal) {
    return new Promise((resolve) => {
      const wake = () => (this.delete(wake), signal?.removeEventListener("abort", wake), resolve());
      signal?.addEventListener("abort", wake);
      this.add(wake);
    });
  }

  wake(count = Infinity) {
    for (const wake of this) {
      if (count-- === 0) break;
      wake();
    }
  }
}

// Credentials and keys

function readCredential(pasted) {
  try {
    const text = pasted.replace(/[\s\u200b\u00ad\\"'`<>\u2018\u2019\u201c\u201d]/g, "");
    if (text.toLowerCase().startsWith(PREFIX)) {
      const encoded = text.slice(PREFIX.length).replace(/=+$/, "");
      const signed = fromBase64(encoded.replaceAll("-", "+").replaceAll("_", "/"));
      const terms = JSON.parse(new TextDecoder().decode(signed.subarray(0, -64)));
      if (/^[0-9a-f]{64}$/.test(terms.anchor.key) && new URL(terms.anchor.url) && terms.rights) {
        return { ...terms, text };
      }
    }
  } catch {}
  throw new MeshError("bad_credential", `this is not a whole credential, from ${PREFIX} on`);
}

/** Two tabs that start at once get the same key, since one transaction looks and stores. */
async function storedKey() {
  const fresh = await subtle.generateKey("Ed25519", false, ["sign"]);
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("netmesh", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("keys", "readwrite");
      const store = transaction.objectStore("keys");
      const kept = store.get("browser");
      kept.onsuccess = () => kept.result ?? store.put(fresh, "browser");
      transaction.oncomplete = () => resolve(kept.result ?? fresh);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

async function post(url, body, signal) {
  let response, answer;
  try {
    const options = { credentials: "omit", redirect: "error", signal };
    response = await fetch(url, { method: "POST", body: JSON.stringify(body), ...options });
    answer = await response.json();
  } catch {}
  if (answer && response.ok) return answer;
  if (answer?.refusal) throw new MeshError(answer.refusal, answer.message);
  throw new MeshError("unreachable", `the anchor does not answer at ${url}`);
}

/** Prove this browser's key, and have the anchor prove the one in the credential. */
async function shakeHands({ url, terms, key }, sdp, signal) {
  const own = await subtle.generateKey("X25519", false, ["deriveBits"]);
  const [browser, challenge] = await Promise.all([raw(key.publicKey), raw(own.publicKey)]);
  const offered = utf8(terms.anchor.key + terms.id + sdp);
  const transcript = join([utf8("netmesh browser offer v1\0"), browser, challenge, offered]);
  const signature = new Uint8Array(await subtle.sign("Ed25519", key.privateKey, transcript));
  const proofs = { key: base64(browser), challenge: base64(challenge), signature: base64(signature) };
  const answer = await post(route(url, "/rtc/offer"), { credential: terms.text, sdp, ...proofs }, signal);
  try {
    const agree = async (theirs) => {
      const imported = await subtle.importKey("raw", theirs, "X25519", true, []);
      return subtle.deriveBits({ name: "X25519", public: imported }, own.privateKey, 256);
    };
    const [anchor, ephemeral] = [answer.anchor, answer.ephemeral].map(fromBase64);
    const answered = join([anchor, ephemeral, utf8(answer.sdp)]);
    const secret = join(await Promise.all([fromHex(terms.anchor.key), ephemeral].map(agree)));
    const salt = join(await Promise.all([transcript, answered].map(sha256)));
    const hkdf = { name: "HKDF", hash: "SHA-256", salt, info: utf8("netmesh browser session v1") };
    const material = await subtle.importKey("raw", secret, "HKDF", false, ["deriveBits"]);
    const keys = new Uint8Array(await subtle.deriveBits(hkdf, material, 768));
    if (base64(keys.subarray(0, 32)) === answer.proof) {
      const [seal, open] = await Promise.all([
        cipher("encrypt", keys.subarray(32, 64)),
        cipher("decrypt", keys.subarray(64)),
      ]);
      return { dialog: answer.dialog, sdp: answer.sdp, anchor: hex(anchor), seal, open };
    }
  } catch {}
  throw new MeshError("wrong_anchor", `${url} does not hold the key that the credential names`);
}

async function cipher(use, bytes) {
  const key = await subtle.importKey("raw", bytes, "AES-GCM", false, [use]);
  let count = 0n;
  return (data) => {
    const iv = new DataView(new ArrayBuffer(12));
    iv.setBigUint64(4, count++);
    return subtle[use]({ name: "AES-GCM", iv }, key, data);
  };
}

// Carriers

/** A stream of lines. Those written in one task travel together. */
class Lines {
  #unsent = [];
  #partial = [];
  #decoder = new TextDecoder();

  constructor(name, piece, write) {
    Object.assign(this, { name, piece, write });
  }

  send(line) {
    if (this.#unsent.push(line) > 1) return;
    queueMicrotask(() => {
      const data = utf8(`${this.#unsent.splice(0).join("\n")}\n`);
      for (let at = 0; at < data.length; at += this.piece) {
        this.write(data.subarray(at, at + this.piece));
      }
    });
  }

  *read(piece) {
    const lines = this.#decoder.decode(piece, { stream: true }).split("\n");
    const rest = lines.pop();
    for (const line of lines) yield JSON.parse(this.#partial.splice(0).join("") + line);
    this.#partial.push(rest);
  }
}

/** The replies to one request, in their order whichever carrier brought each. */
class Exchange {
  arrived = new Waiters();
  replies = new Map();
  next = 0;
  failure = null;

  constructor(link, id, carrier) {
    Object.assign(this, { link, id, carrier });
  }

  async read(signal) {
    for (;;) {
      if (signal?.aborted) throw abortOf(signal, true);
      const reply = this.replies.get(this.next);
      if (reply) {
        this.replies.delete(this.next++);
        this.isAnswered = "result" in reply || "error" in reply;
        if (reply.error) throw errorOf(reply.error);
        return reply;
      }
      if (this.failure) throw this.failure;
      await this.arrived.wait(signal);
    }
  }

  async *items(signal) {
    for (let count = 1, reply; "item" in (reply = await this.read(signal)); count++) {
      if (count % HALF_WINDOW === 0) this.tell({ op: "taken", count });
      yield reply.item;
    }
  }

  tell(message) {
    if (!this.failure) this.carrier.send(JSON.stringify({ id: this.id, ...message }));
  }

  fail(error) {
    this.failure ??= error;
    this.arrived.wake();
  }

  close() {
    if (!this.link.exchanges.delete(this.id)) return;
    if (!this.isAnswered) this.tell({ op: "cancel" });
    this.link.onroom();
  }
}

/** One connection to the anchor. It is over when a carrier that had opened ends. */
class Link {
  exchanges = new Map();
  changed = new Waiters();
  failure = null;
  onchange = () => {};
  onroom = () => {};
  #webrtc = null;
  #websocket = null;
  #cleanups = [];
  #attempts = 0;
  #silence = 0;
  #nextId = 1;

  get carrier() {
    return this.#webrtc ?? this.#websocket;
  }

  async open(settings, signal) {
    const useRtc = settings.carrier !== "websocket" && "RTCPeerConnection" in globalThis;
    const peer = useRtc ? this.#makePeer() : null;
    const offer = await peer?.createOffer();
    const [answer] = await Promise.all([
      shakeHands(settings, offer?.sdp ?? "", signal),
      peer?.setLocalDescription(offer),
    ]);
    this.anchor = answer.anchor;
    if (settings.carrier !== "webrtc") this.#openSocket(settings.url, answer);
    await peer?.setRemoteDescription({ type: "answer", sdp: answer.sdp });
    while (!this.carrier && this.#attempts && !signal.aborted) await this.changed.wait(signal);
    if (this.failure) throw this.failure;
    if (!this.carrier) throw new MeshError("unreachable", "neither UDP nor a WebSocket got through");
    const pulse = setInterval(() => this.#checkPulse(), PING_AFTER);
    const leave = () => this.end();
    globalThis.addEventListener("pagehide", leave);
    this.#cleanups.push(() => (clearInterval(pulse), removeEventListener("pagehide", leave)));
  }

  start(request) {
    const id = this.#nextId++;
    let line;
    try {
      line = JSON.stringify({ id, ...request });
    } catch (error) {
      throw new MeshError("bad_request", `the input is not JSON: ${error.message}`);
    }
    if (line.length > MAX_REQUEST) throw new MeshError("too_large", "a request has at most 8 MiB");
    let carrier = (line.length > BULK && this.#websocket) || this.carrier;
    if (request.op === "publish") carrier = this.publishing ??= carrier; // This keeps their order.
    const exchange = new Exchange(this, id, carrier);
    this.exchanges.set(id, exchange);
    carrier.send(line);
    return exchange;
  }

  end(error = new MeshError("unreachable", "the connection to the anchor was lost")) {
    if (this.failure) return;
    this.failure = error;
    for (const cleanup of this.#cleanups) cleanup();
    const unsure = new MeshError(error.code, error.message, true);
    for (const exchange of this.exchanges.values()) exchange.fail(unsure);
    this.#note();
  }

  #note() {
    this.changed.wake();
    this.onchange();
  }

  /** Returns what to call when the carrier closes. */
  #attempt(hasOpened, close) {
    let isCounted = true;
    this.#attempts++;
    this.#cleanups.push(close);
    return () => {
      if (hasOpened()) return this.end();
      if (isCounted) this.#attempts--;
      isCounted = false;
      close();
      this.changed.wake();
    };
  }

  #makePeer() {
    const peer = new RTCPeerConnection({ iceServers: [] });
    const channel = peer.createDataChannel("netmesh", { negotiated: true, id: 0 });
    const waiting = [];
    const pump = () => {
      while (waiting.length && channel.readyState === "open" && channel.bufferedAmount < 512 * KIB) {
        channel.send(waiting.shift());
      }
    };
    const lines = new Lines("webrtc", 64 * KIB, (piece) => (waiting.push(piece), pump()));
    const closed = this.#attempt(() => this.#webrtc, () => peer.close());
    channel.binaryType = "arraybuffer";
    channel.bufferedAmountLowThreshold = 256 * KIB;
    channel.onbufferedamountlow = pump;
    channel.onopen = () => ((this.#webrtc = lines), this.#note());
    channel.onmessage = ({ data }) => this.#receive(lines, data);
    channel.onclose = closed;
    peer.onconnectionstatechange = () => {
      if (["disconnected", "failed"].includes(peer.connectionState)) closed();
    };
    return peer;
  }

  #openSocket(url, { dialog, seal, open }) {
    const socket = new WebSocket(route(url, `/rtc/trickle?dialog=${dialog}`).replace(/^http/i, "ws"));
    const closed = this.#attempt(() => this.#websocket, () => socket.close());
    let sent = Promise.resolve();
    let received = Promise.resolve();
    const lines = new Lines("websocket", 512 * KIB, (piece) => {
      sent = Promise.all([seal(piece), sent]).then(([frame]) => {
        if (socket.readyState === WebSocket.OPEN) socket.send(frame);
      });
    });
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      lines.write(new Uint8Array()); // Shows the anchor whose socket this is.
      this.#websocket = lines;
      this.#note();
    };
    socket.onmessage = ({ data }) => {
      const opened = Promise.all([open(data), received]);
      received = opened.then(([piece]) => this.#receive(lines, piece)).catch(closed);
    };
    socket.onclose = () => received.then(closed);
  }

  #receive(lines, piece) {
    if (this.failure) return; // What follows a refused frame would be spliced to what came before.
    this.#silence = 0;
    for (const reply of lines.read(piece)) {
      if (reply.closed) return this.end(errorOf(reply.closed));
      const exchange = this.exchanges.get(reply.id);
      exchange?.replies.set(reply.n, reply);
      exchange?.arrived.wake();
    }
  }

  #checkPulse() {
    if (++this.#silence > 3) this.end();
    else if (this.#silence > 1) this.carrier.send('{"id":0,"op":"ping"}');
  }
}

// The client

export async function connect(credential, options = {}) {
  const terms = readCredential(credential);
  let key = options.key;
  try {
    key ??= await storedKey();
  } catch (error) {
    const needs = "it needs a secure page, Ed25519 in WebCrypto, and IndexedDB or the `key` option";
    throw new MeshError("unsupported", `this browser cannot keep a key; ${needs}: ${error}`);
  }
  const url = options.url ?? terms.anchor.url;
  const client = new Client({ ...options, url, terms, key }, hex(await raw(key.publicKey)));
  await client.ready;
  return client;
}

export async function requestCredential(url, game) {
  const signal = AbortSignal.timeout(TIME_TO_OPEN);
  return (await post(route(url, "/credential"), { game }, signal)).credential;
}

export class Client extends EventTarget {
  state = "connecting";
  carrier = null;
  error = null;
  anchor = "";
  #settings;
  #link = null;
  #usable = new Waiters();
  #closing = new AbortController();

  constructor(settings, key) {
    super();
    const { capabilities, subscribe, publish } = settings.terms.rights;
    const named = (right, channels = []) => channels.map((each) => `${right}:${each}`);
    this.capabilities = [...capabilities, ...named("subscribe", subscribe), ...named("publish", publish)];
    this.expiresAt = new Date(settings.terms.expires_at * 1000);
    this.url = settings.url;
    this.key = key;
    this.#settings = settings;
    if (settings.onstate) this.addEventListener("statechange", () => settings.onstate(this));
    this.#become("connecting");
    this.ready = this.#dial(settings.signal).catch((error) => {
      this.#finish(error);
      throw error;
    });
  }

  search(query = "", { offset, limit, ...options } = {}) {
    return this.#ask({ op: "search", query, offset, limit }, options);
  }

  describe(tool, options) {
    return this.#ask({ op: "describe", tool }, options);
  }

  async call(tool, input, options) {
    const result = await this.#ask({ op: "call", tool, arguments: input ?? {} }, options);
    if (result.isError) {
      const said = result.content.map((block) => block?.text ?? "").join("\n");
      throw new MeshError("tool_error", said || `${tool} reported an error`, true);
    }
    return "structuredContent" in result ? result.structuredContent : { content: result.content };
  }

  invoke(tool, input, options) {
    return this.#ask({ op: "call", tool, arguments: input ?? {}, whole: true }, options);
  }

  async *stream(tool, input, options = {}) {
    const signal = signalOf(options);
    const exchange = await this.#start({ op: "stream", tool, arguments: input ?? {} }, signal);
    const stop = () => exchange.close();
    signal?.addEventListener("abort", stop);
    try {
      yield* exchange.items(signal);
    } finally {
      signal?.removeEventListener("abort", stop);
      stop();
    }
  }

  async publish(channel, data, { via, ...options } = {}) {
    const bytes = typeof data === "string" ? utf8(data) : new Uint8Array(data);
    if (bytes.length > 16 * KIB) throw new MeshError("too_large", "a message has at most 16 KiB");
    await this.#ask({ op: "publish", channel, data: base64(bytes), via }, options);
  }

  async subscribe(channel, { signal: given, via } = {}) {
    const leaving = new AbortController();
    const signal = given ? AbortSignal.any([given, leaving.signal]) : leaving.signal;
    let exchange;
    const admitted = async () => {
      exchange = await this.#start({ op: "subscribe", channel, via }, signal);
      const items = exchange.items(signal);
      await items.next().catch((error) => (exchange.close(), Promise.reject(error)));
      return items;
    };
    signal.addEventListener("abort", () => exchange?.close());
    const events = this.#follow(await admitted(), admitted, signal, () => leaving.abort());
    return { [Symbol.asyncIterator]: () => events, close: () => leaving.abort() };
  }

  close() {
    this.#finish(null);
  }

  async *#follow(items, admitted, signal, leave) {
    try {
      for (;;) {
        try {
          if (!items) {
            items = await admitted();
            yield { type: "gap", reason: "reconnected", missed: null };
          }
          for await (const events of items) {
            for (const event of events) {
              yield event.type === "message" ? { ...event, data: fromBase64(event.data) } : event;
            }
          }
        } catch (error) {
          if (signal.aborted || error.code === "closed") return;
          if (this.state === "closed" || !PASSING.includes(error.code)) throw error;
          await pause(250, signal);
        }
        items = null;
      }
    } finally {
      leave();
    }
  }

  async #ask(request, options = {}) {
    const signal = signalOf(options);
    if (options.onprogress) request.progress = true;
    const exchange = await this.#start(request, signal);
    try {
      for (;;) {
        const reply = await exchange.read(signal);
        if ("result" in reply) return reply.result;
        options.onprogress(reply.progress);
      }
    } finally {
      exchange.close();
    }
  }

  /** Sends once there is a connection with room. Nothing is ever sent twice. */
  async #start(request, signal) {
    for (let patience; ; ) {
      if (signal?.aborted) throw abortOf(signal, false);
      if (this.state === "closed") throw this.error ?? new MeshError("closed", "the client is closed");
      const link = this.state === "connected" && this.#link;
      if (link && link.exchanges.size < MAX_IN_FLIGHT) return link.start(request);
      patience = link ? null : (patience ?? AbortSignal.timeout(TIME_TO_RECONNECT));
      if (patience?.aborted) throw new MeshError("unreachable", this.error.message);
      await this.#usable.wait(patience ? AbortSignal.any([patience, signal ?? patience]) : signal);
    }
  }

  async #dial(given) {
    const limits = [this.#closing.signal, AbortSignal.timeout(TIME_TO_OPEN)];
    const link = new Link();
    try {
      await link.open(this.#settings, AbortSignal.any(given ? [given, ...limits] : limits));
      if (this.state === "closed") throw new MeshError("closed", "the client is closed");
    } catch (error) {
      link.end();
      if (given?.aborted) throw abortOf(given, false);
      throw error instanceof MeshError ? error : new MeshError("unreachable", `${error}`);
    }
    this.#link = link;
    this.anchor = link.anchor;
    link.onroom = () => this.#usable.wake(MAX_IN_FLIGHT - link.exchanges.size);
    link.onchange = () => (link.failure ? this.#redial(link.failure) : this.#become("connected"));
    link.onchange();
  }

  async #redial(error) {
    for (let wait = 100; this.state !== "closed"; wait = Math.min(2 * wait, 8000)) {
      const isPassing = PASSING.includes(error.code) || ["busy", "too_many_tabs"].includes(error.code);
      if (!isPassing || this.#settings.reconnect === false) return this.#finish(error);
      this.#become("reconnecting", error);
      await pause(wait * (0.5 + Math.random()), this.#closing.signal);
      try {
        return await this.#dial();
      } catch (latest) {
        error = latest;
      }
    }
  }

  #finish(error) {
    if (this.state === "closed") return;
    this.#become("closed", error);
    this.#closing.abort();
    this.#link?.end(new MeshError("closed", "the client is closed"));
  }

  #become(state, error = null) {
    const carrier = state === "connected" ? this.#link.carrier.name : null;
    const isNews = state !== this.state || carrier !== this.carrier || state === "connecting";
    Object.assign(this, { state, carrier, error });
    this.#usable.wake();
    if (isNews) this.dispatchEvent(new Event("statechange"));
  }
}

function signalOf({ signal, timeout }) {
  if (timeout === undefined) return signal;
  const deadline = AbortSignal.timeout(Math.ceil(timeout));
  return signal ? AbortSignal.any([signal, deadline]) : deadline;
}

function pause(milliseconds, signal) {
  if (signal.aborted) return Promise.resolve();
  return new Waiters().wait(AbortSignal.any([signal, AbortSignal.timeout(Math.ceil(milliseconds))]));
}
