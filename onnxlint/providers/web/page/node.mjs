// Does the jobs of host.py under Node, until the server is gone.
import { doJob, nextJob, send } from "./session.mjs";

const [address, script] = process.argv.slice(2);
const ort = await import(script);
await send(address, { has_adapter: false, has_f16: false });
for (let job; ; ) {
  job = await nextJob(address, job);
  await doJob(ort, job, address);
}
