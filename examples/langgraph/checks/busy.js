// A node blocks the event loop for 11 s, between two statements of a save that
// runs in the background: node checks/busy.js THREAD
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
let statements = 0; // BEGIN, and then a write
const written = new Promise((resolve) => {
  pool.on("connect", (client) => client.on("drain", () => client.getTransactionStatus() === "T" && ++statements === 2 && resolve(null)));
});

const graph = new StateGraph(Annotation.Root({ text: Annotation() }))
  .addNode("block", async () => {
    await written;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 11_000);
    return { text: "done" };
  })
  .addEdge(START, "block")
  .compile({ checkpointer: new PostgresSaver(pool) });
console.log((await graph.invoke({ text: "" }, { configurable: { thread_id: process.argv[2] } })).text);
await pool.end();
