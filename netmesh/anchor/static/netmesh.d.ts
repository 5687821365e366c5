/** The browser client of netmesh. An anchor serves it as /netmesh.js. */

export type State = "connecting" | "connected" | "reconnecting" | "closed";
export type Carrier = "webrtc" | "websocket";

export interface ConnectOptions {
  /** Use only this carrier. Default: both, with small messages on WebRTC once it is up. */
  carrier?: Carrier;
  /** An Ed25519 key pair. Default: one that this origin keeps in IndexedDB, unextractable. */
  key?: CryptoKeyPair;
  /** Where the anchor is. Default: the URL in the credential. */
  url?: string;
  /** False closes the client when its connection is lost. */
  reconnect?: boolean;
  /** Told of each change of `state` or `carrier`, from "connecting" on. */
  onstate?: (client: Client) => void;
  /** Gives up the first connection. */
  signal?: AbortSignal;
}

export interface CallOptions {
  /** Aborting cancels the tool at its provider. */
  signal?: AbortSignal;
  /** Milliseconds, a wait for a new connection included. */
  timeout?: number;
  onprogress?: (progress: Progress) => void;
}

export interface Progress {
  progress: number;
  total?: number;
  message?: string;
}

export interface Summary {
  /** NODE/SERVER/TOOL, which always means this one tool. */
  cap_id: string;
  tool_id: string;
  name: string;
  description: string | null;
  /** The name of its server. */
  service: string;
  /** The name that its provider joined under. */
  member: string | null;
  compat_tier: string;
  credential_status: string;
  streaming: boolean;
}

export interface Description extends Summary {
  input_schema: Record<string, unknown>;
  output_schema: Record<string, unknown> | null;
  version: string;
}

export interface Matches {
  capabilities: Summary[];
  total: number;
  /** True if a provider, or the directory, did not answer. */
  incomplete: boolean;
}

/** An MCP tool result. A native tool's value is its `structuredContent`, and its `content` is empty. */
export interface Result {
  content: { type: string; text?: string; [field: string]: unknown }[];
  structuredContent?: unknown;
  isError: boolean;
}

export interface ChannelMessage {
  type: "message";
  data: Uint8Array;
  /** The publisher's public key, in hex. */
  publisher: string;
  name: string;
  sequence: number;
}

/** Messages are missing here, or may be. */
export interface ChannelGap {
  type: "gap";
  reason: "behind" | "restarted" | "reconnected";
  missed: number | null;
}

export interface Subscription extends AsyncIterable<ChannelMessage | ChannelGap> {
  close(): void;
}

export class MeshError extends Error {
  /** docs/browser.md lists the codes. */
  readonly code: string;
  /** If false, the tool certainly did not run, and the call is safe to repeat. */
  readonly mayHaveRun: boolean;
}

/** Dispatches "statechange" whenever `onstate` would be told. */
export class Client extends EventTarget {
  private constructor();
  readonly state: State;
  /** What small messages travel on. Null unless connected. */
  readonly carrier: Carrier | null;
  /** Why it is reconnecting or closed. Null after `close()`. */
  readonly error: MeshError | null;
  /** This browser's public key in hex, as providers see it. */
  readonly key: string;
  /** The anchor's entity id in hex. */
  readonly anchor: string;
  readonly url: string;
  /** What the credential names. */
  readonly capabilities: readonly string[];
  readonly expiresAt: Date;

  /** The tools that this browser may call and that have any word of `query`, best first. */
  search(query?: string, options?: CallOptions & { offset?: number; limit?: number }): Promise<Matches>;
  /** `tool` is a `cap_id`, SERVER/TOOL, or a tool's id alone. */
  describe(tool: string, options?: CallOptions): Promise<Description>;
  /** The structured result, a stream's items, or else `{content}`. A tool's own error is thrown, as "tool_error". */
  call(tool: string, input?: unknown, options?: CallOptions): Promise<unknown>;
  /** The whole result. A tool's own error is returned, with `isError`. */
  invoke(tool: string, input?: unknown, options?: CallOptions): Promise<Result>;
  /** The items of a streaming tool. Leaving the loop stops the tool. */
  stream(tool: string, input?: unknown, options?: CallOptions): AsyncIterable<unknown>;
  /** Resolves once the serving node has the message. `via` is that node's entity id. */
  publish(channel: string, data: string | Uint8Array, options?: CallOptions & { via?: string }): Promise<void>;
  /** Resolves once admitted. It carries on after a reconnection, with a gap. */
  subscribe(channel: string, options?: { signal?: AbortSignal; via?: string }): Promise<Subscription>;
  close(): void;
}

/** Redeem a credential, or use it again with the key that redeemed it. Throws MeshError. */
export function connect(credential: string, options?: ConnectOptions): Promise<Client>;

/** Ask an anchor that issues credentials openly for one. */
export function requestCredential(url: string, game: string): Promise<string>;
