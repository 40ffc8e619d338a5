// Runs many threads at once on one small pool, each under its lease. A line on
// stdin asks for a run of that thread.
import { createInterface } from "node:readline";
import pg from "pg";
import { fencedSaver } from "./fenced-saver.js";
import { buildGraph, finish, remoteModel } from "./graph.js";
import { connect } from "./leases.js";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 2 });
const leases = connect();

/** @type {(thread: string) => Promise<void>} */
async function run(thread) {
  try {
    await leases.hold(thread, async (token, signal) => {
      await finish(buildGraph(await fencedSaver(pool, thread, String(token)), remoteModel), thread, "sync", signal);
    });
    console.log(`thread ${thread}: finished`);
  } catch (error) {
    console.log(`thread ${thread}: ${error}`);
  }
}

const runs = [];
for await (const thread of createInterface({ input: process.stdin })) runs.push(run(thread));
await Promise.all(runs);
leases.close();
await pool.end();
