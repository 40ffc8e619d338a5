// A client of `leasectl serve`, for exclusive leases. docs/serve.md is the protocol.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** @typedef {{event: string, id: number, protocol: number, until: number, leases: {token: number}[], error?: {message: string}}} Message */

export function connect() {
  const serve = spawn("leasectl", ["serve"], { stdio: ["pipe", "pipe", "inherit"] });
  /** @type {Map<number, (message: Partial<Message>) => void>} */
  const calls = new Map();
  let lastId = 0;
  let failure = "";

  const now = () => performance.now() / 1000;
  /** @type {(line: object) => void} */
  const send = (line) => void serve.stdin.write(JSON.stringify({ ...line, now: now() }) + "\n");
  /** @type {(message: string) => void} */
  function fail(message) {
    failure ||= message;
    for (const hear of calls.values()) hear({ event: "done", error: { message: failure } });
    serve.stdin.end();
  }
  serve.on("error", (error) => fail(`cannot run leasectl: ${error.message}`));
  serve.on("close", () => fail("leasectl serve has exited"));
  serve.stdin.on("error", () => {}); // close follows
  createInterface({ input: serve.stdout }).on("line", (line) => {
    const message = /** @type {Message} */ (JSON.parse(line));
    if (message.event === "ping") send({ op: "pong" });
    else if (message.event !== "hello") calls.get(message.id)?.(message);
    else if (message.protocol !== 1) fail("leasectl speaks another version of the protocol");
    else if (message.error) fail(message.error.message);
  });

  /**
   * Waits for the name, whose fence is then raised, and holds it while work runs.
   * If the lease is lost, the signal aborts and the promise is rejected.
   * @param {string} name
   * @param {(token: number, signal: AbortSignal) => Promise<unknown>} work
   * @returns {Promise<void>}
   */
  function hold(name, work) {
    const id = ++lastId;
    const lease = new AbortController();
    /** @type {NodeJS.Timeout | undefined} */
    let deadline;
    /** @type {Promise<unknown> | undefined} */
    let working;
    return new Promise((resolve, reject) => {
      if (failure) throw new Error(failure);
      calls.set(id, ({ event, until, leases, error }) => {
        clearTimeout(deadline);
        if (until) deadline = setTimeout(() => lease.abort(new Error("the lease was not renewed in time")), (until - now()) * 1000);
        if (error) lease.abort(new Error(error.message));
        if (leases) {
          working = Promise.resolve().then(() => work(leases[0].token, lease.signal));
          working.then(() => "ok", () => "failed").then((outcome) => send({ op: "finish", id, outcome }));
        }
        if (event === "done") {
          calls.delete(id);
          Promise.resolve(working).then(() => lease.signal.throwIfAborted()).then(resolve, reject);
        }
      });
      send({ op: "hold", id, names: [name] });
    });
  }

  return { hold, close: () => fail("the client is closed") };
}
