// Hands each job of host.py to a worker, which is replaced where it may be in a bad state.
import { nextJob, send } from "./session.mjs";

const address = new URL(".", location).href;
let worker = null;
let compiled = null; // the package's WebAssembly, which takes a second to compile

function inWorker(job) {
  worker ??= new Worker("worker.mjs", { type: "module" });
  return new Promise((resolve) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = async ({ message }) => {
      await send(address, { job: job.number, done: true, error: message || "onnxruntime-web stopped with no message" });
      resolve({ isSound: false });
    };
    worker.postMessage({ job, compiled, address }, [job.buffer]);
  });
}

try {
  const adapter = await navigator.gpu?.requestAdapter();
  await send(address, { has_adapter: Boolean(adapter), has_f16: Boolean(adapter?.features.has("shader-f16")) });
  for (let job; ; ) {
    job = await nextJob(address, job);
    const result = await inWorker(job);
    compiled ??= result.compiled;
    if (!result.isSound || job.needsFreshRuntime) {
      worker.terminate();
      worker = null;
    }
  }
} finally {
  close(); // the server is gone
}
