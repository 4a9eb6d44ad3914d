// An application of pg-boss.
const readline = require("node:readline");
const { PgBoss } = require("pg-boss");

const [connectionString, schema, own] = process.argv.slice(2);
const boss = new PgBoss({ connectionString, schema, schedule: false });
const commands = {
  install: () => boss.createQueue(own, { notify: true }),
  create: ({ queue, ...options }) => boss.createQueue(queue, options),
  async add({ n, delay = 0, queue = own, ...options }) {
    await boss.createQueue(queue);
    for (let i = 0; i < n; i++) {
      await boss.send(queue, {}, { ...options, ...(delay && { startAfter: delay }) });
    }
  },
  async work({ n, queue = own }) {
    for (let i = 0; i < n; i++) await boss.fetch(queue);
  },
  rescue: () => boss.supervise(),
  async once() {
    const [job] = await boss.fetch(own);
    if (job) await boss.complete(own, job.id);
    console.log(job ? `took ${job.id}` : "idle");
  },
};

boss.start().then(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, options] = JSON.parse(line);
    await commands[name](options);
    console.log("done");
  }
  process.exit();
});
