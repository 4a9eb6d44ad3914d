// A BullMQ worker that runs one job and exits.

const { hostname } = require("node:os");
const { setTimeout: sleep } = require("node:timers/promises");
const { Worker } = require("bullmq");

// Your work goes here. It must not block the event loop, which renews the job's lock.
async function handle({ data }) {
  console.log("started", data.name);
  await sleep(data.seconds * 1000);
  console.log("finished", data.name);
}

const worker = new Worker(process.env.QUEUE, handle, {
  connection: { url: process.env.REDIS_URL },
  name: hostname(), // the pod's name, by which jobtide knows that this Job is busy
  stalledInterval: 1000, // a dead worker's job is put back at the second check
});

let idle;

// A worker that is closing finishes its job, and takes no other.
function stop() {
  clearTimeout(idle);
  worker.close();
}

function giveUp() {
  console.log("the queue is empty");
  stop();
}

worker.once("drained", () => (idle = setTimeout(giveUp, 5000).unref()));
worker.on("active", stop);
worker.on("failed", (job, error) => console.error(error));
worker.on("error", console.error);
process.on("SIGTERM", stop);
