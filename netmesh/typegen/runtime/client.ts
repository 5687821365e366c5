// Reaches the mesh through `net-mesh mcp serve`. It needs Node 20.16 or newer, and no package.

export interface MeshOptions {
  /** Flags for `net-mesh mcp serve`, such as `--joined DIR`. */
  args?: readonly string[];
  /** Capabilities, as SERVER/TOOL or NODE/TOOL, that this client may call without a pin. */
  allow?: readonly string[];
  /** The program to run. Default: `net-mesh`. */
  command?: string;
}

/** A call failed. The message says why, and whether the tool may have run. */
export class MeshError extends Error {}

interface Result {
  content?: { text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
}

interface Reply {
  id?: number;
  result?: Result;
  error?: { message: string };
}

interface Row {
  cap_id: string;
  service?: string;
}

// The little that is used of Node, declared here so that @types/node is not needed.
interface Events {
  on(event: string, listener: (value: never) => void): void;
}
interface Child extends Events {
  stdin: Events & { write(text: string): void; end(): void };
  stdout: unknown;
}
declare const process: {
  getBuiltinModule(name: "child_process"): {
    spawn(command: string, args: string[], options: object): Child;
  };
  getBuiltinModule(name: "readline"): { createInterface(options: object): Events };
};

const META = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};

export class MeshClient {
  private readonly child: Child;
  private readonly exited: Promise<void>;
  private readonly waiting = new Map<number, (reply: Reply) => void>();
  private readonly found = new Map<string, string>();
  private nextId = 1;
  private failure: string | undefined;

  constructor(options: MeshOptions = {}) {
    const command = options.command ?? "net-mesh";
    const allowed = (options.allow ?? []).map((id) => `--allow-capability=${id}`);
    const args = ["mcp", "serve", ...(options.args ?? []), ...allowed];
    const stdio = ["pipe", "pipe", "inherit"];
    this.child = process.getBuiltinModule("child_process").spawn(command, args, { stdio });
    const lines = process.getBuiltinModule("readline").createInterface({ input: this.child.stdout });
    lines.on("line", (line: string) => this.receive(line));
    // A broken pipe means that the child has gone, and its exit says more.
    this.child.stdin.on("error", () => {});
    this.child.on("error", (error: Error) => {
      this.failure = `${command} did not start: ${error.message}`;
    });
    this.exited = new Promise((resolve) => {
      this.child.on("close", (code: number | null) => {
        this.failure ??= `${command} mcp serve ended with ${code ?? "a signal"}`;
        this.waiting.forEach((settle) => settle({ error: { message: `${this.failure}` } }));
        this.waiting.clear();
        resolve();
      });
    });
  }

  /** Call a tool once. Returns its structured result, or else the whole MCP result. */
  async call(toolId: string, input: unknown): Promise<unknown> {
    const capId = this.found.get(toolId) ?? (await this.find(toolId));
    this.found.set(toolId, capId);
    try {
      const result = await this.request("net_invoke_capability", {
        cap_id: capId,
        arguments: input,
      });
      if ("structuredContent" in result) return result.structuredContent;
      return { content: result.content ?? [] };
    } catch (error) {
      this.found.delete(toolId);
      throw error;
    }
  }

  /** End `mcp serve`. Node does not exit before this. */
  close(): Promise<void> {
    this.failure ??= "the client is closed";
    this.child.stdin.end();
    return this.exited;
  }

  private async find(toolId: string): Promise<string> {
    const result = await this.request("net_search_capabilities", { query: toolId });
    const rows = (result.structuredContent as { capabilities: Row[] } | undefined)?.capabilities;
    const ids = new Set<string>();
    for (const { cap_id, service } of rows ?? []) {
      const path = cap_id.slice(cap_id.indexOf("/") + 1);
      if (path === toolId || path.slice(path.indexOf("/") + 1) === toolId) {
        // By a server's name, a call follows the owner of that name.
        ids.add(service === undefined ? cap_id : path);
      }
    }
    const [only, ...others] = Array.from(ids);
    if (others.length > 0) {
      throw new MeshError(`${toolId} may mean ${only} or ${others.join(" or ")}. Nothing ran.`);
    }
    if (only !== undefined) return only;
    if (toolId.includes("/")) return toolId;
    const reason = rows ? "" : ` ${textOf(result)}`;
    throw new MeshError(`No provider offers ${toolId} to this identity. Nothing ran.${reason}`);
  }

  private async request(name: string, args: object): Promise<Result> {
    if (this.failure) throw new MeshError(`${this.failure}. Nothing ran.`);
    const id = this.nextId++;
    const params = { name, arguments: args, _meta: META };
    const line = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
    const { result, error } = await new Promise<Reply>((settle) => {
      this.waiting.set(id, settle);
      this.child.stdin.write(`${line}\n`);
    });
    if (!result) throw new MeshError(error?.message);
    if (result.isError) throw new MeshError(textOf(result));
    return result;
  }

  private receive(line: string): void {
    const reply = JSON.parse(line) as Reply;
    if (reply.id === undefined) return;
    this.waiting.get(reply.id)?.(reply);
    this.waiting.delete(reply.id);
  }
}

function textOf(result: Result): string {
  return (result.content ?? []).map((block) => block.text ?? "").join("\n");
}
