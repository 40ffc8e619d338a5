// An ordinary LangGraph graph. Nothing in it knows about leases or fences.
//
//   plan ─▶ research ─▶ approve ─▶ publish
//            │           └ an interrupt
//            └ a subgraph, which searches until the model has had enough
import { Annotation, Command, END, START, StateGraph, interrupt } from "@langchain/langgraph";

/** @typedef {(question: {thread: string, node: string}) => Promise<string>} Model */

const State = Annotation.Root({
  searches: /** @type {import("@langchain/langgraph").LastValue<number>} */ (Annotation()),
  answer: /** @type {import("@langchain/langgraph").LastValue<string>} */ (Annotation()),
});

/**
 * @param {import("@langchain/langgraph").BaseCheckpointSaver} checkpointer
 * @param {Model} model
 */
export function buildGraph(checkpointer, model) {
  /** @type {(node: string, config: import("@langchain/langgraph").LangGraphRunnableConfig) => Promise<string>} */
  const ask = (node, config) => model({ thread: config.configurable?.thread_id, node });

  const research = new StateGraph(State)
    .addNode("search", async (state, config) => ({ searches: state.searches + 1, answer: await ask("search", config) }))
    .addEdge(START, "search")
    .addConditionalEdges("search", (state) => (state.answer === "enough" ? END : "search"))
    .compile();

  return new StateGraph(State)
    .addNode("plan", async (_, config) => ({ answer: await ask("plan", config) }))
    .addNode("research", research)
    .addNode("approve", () => ({ answer: String(interrupt("Publish?")) }))
    .addNode("publish", async (_, config) => ({ answer: await ask("publish", config) }))
    .addEdge(START, "plan")
    .addEdge("plan", "research")
    .addEdge("research", "approve")
    .addEdge("approve", "publish")
    .addEdge("publish", END)
    .compile({ checkpointer });
}

/**
 * Takes a thread from wherever its last checkpoint is to its end, and approves
 * what it is asked to.
 * @param {ReturnType<typeof buildGraph>} graph
 * @param {string} thread
 * @param {"sync" | "async"} [durability]
 * @param {AbortSignal} [signal]
 */
export async function finish(graph, thread, durability, signal) {
  const config = { configurable: { thread_id: thread }, recursionLimit: 1_000_000, durability, signal };
  const saved = await graph.getState(config);
  let state = await graph.invoke(saved.createdAt ? null : { searches: 0 }, config);
  while ("__interrupt__" in state) {
    state = await graph.invoke(new Command({ resume: "yes" }), config);
  }
  return state;
}

/**
 * Stands in for a language model: the demonstration answers at MODEL_URL.
 * @type {Model}
 */
export async function remoteModel(question) {
  const query = new URLSearchParams({ ...question, pid: String(process.pid) });
  return (await fetch(`${process.env.MODEL_URL}?${query}`)).text();
}
