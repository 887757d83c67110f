// What the form starts from: the fields of each command, beside `op` and `key`.

const GRAPH = `state unpaid [start] {
    @pay -> paid
}
state paid [finish] {}
`;

export const EXAMPLES = new Map([
  ["set.add", { element: "tea" }],
  ["set.remove", { element: "tea" }],
  ["box.modify", { ops: [["store", "speed", "express"]] }],
  ["record.transact", { ops: [{ op: "put", id: "teapot", set: { left: 3 } }] }],
  ["log.alloc", { tag: "chat" }],
  ["log.append", { log: "the id that log.alloc gave", entries: [{ body: "Hello" }] }],
  ["graph.define", { source: GRAPH }],
  ["machine.launch", { graph: "order", ctx: {} }],
  ["machine.trigger", { trigger: "pay", payload: null }],
  ["machine.abort", {}],
  ["atomic", { commands: [{ op: "set.add", element: "tea" }, { op: "log.alloc" }] }],
  ["erase", {}],
]);
