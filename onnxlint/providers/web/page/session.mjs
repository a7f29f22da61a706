// Does one job of host.py: creates a session, and runs it. Both Node and a page's worker use this.

const ARRAYS = {
  float16: Uint16Array, float32: Float32Array, float64: Float64Array, bool: Uint8Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};
const ABOUT_PLACEMENT = /VerifyEachNodeIsAssignedToAnEp|kernel not found/;
const SHADER_ERROR = "WebGPU validation error";

// A browser drops its requests when the machine's network changes, even those on loopback.
const request = (url, options) => fetch(url, options).catch(() => fetch(url, options));

export async function send(address, header, parts = []) {
  const text = new TextEncoder().encode(JSON.stringify(header));
  const body = new Blob([Uint32Array.of(text.length), text, ...parts]);
  await request(`${address}reply`, { method: "POST", body });
}

export async function nextJob(address, last) {
  const reply = await request(`${address}job-after-${last?.number ?? 0}`);
  if (!reply.ok) throw new Error("there are no more jobs");
  const buffer = await reply.arrayBuffer();
  const start = 4 + new DataView(buffer).getUint32(0, true);
  return { ...JSON.parse(new TextDecoder().decode(buffer.slice(4, start))), buffer, start };
}

function bytesOf(job, [start, end]) {
  return job.buffer.slice(job.start + start, job.start + end);
}

function tensorOf(ort, job, name, packed) {
  if (packed === null) throw new Error(`input '${name}' is no tensor, and onnxruntime-web takes only those`);
  const data = packed.texts ?? new ARRAYS[packed.type](bytesOf(job, packed.bytes));
  return new ort.Tensor(packed.type, data, packed.dims);
}

function packedOutputs(session, tensors) {
  const outputs = [];
  const parts = [];
  let size = 0;
  for (const name of session.outputNames) {
    const { type, dims, data } = tensors[name];
    if (type === "string") {
      outputs.push([name, { type, dims, texts: data }]);
    } else {
      outputs.push([name, { type, dims, bytes: [size, (size += data.byteLength)] }]);
      parts.push(data);
    }
  }
  return [outputs, parts];
}

// The package logs through the console, and keeps the functions that it finds there when it starts.
const heard = { placement: [], shaderError: null };
for (const level of ["log", "warn", "error"]) {
  console[level] = (...words) => {
    const line = words.join(" ");
    if (ABOUT_PLACEMENT.test(line)) heard.placement.push(line);
    if (line.includes(SHADER_ERROR)) heard.shaderError ??= line;
  };
}

const messageOf = (error) => String(error?.message ?? error);
const takeLog = () => heard.placement.splice(0).join("\n");

async function runOnce(ort, job, session, feeds) {
  const inputs = feeds.map(([name, packed]) => [name, tensorOf(ort, job, name, packed)]);
  heard.shaderError = null;
  const started = performance.now();
  const tensors = await session.run(Object.fromEntries(inputs));
  // A shader that does not compile leaves zeros, and the run itself reports nothing.
  if (heard.shaderError) throw new Error(heard.shaderError);
  return [(performance.now() - started) / 1000, ...packedOutputs(session, tensors)];
}

// Returns whether the runtime can serve another job.
async function runAll(ort, job, session, address) {
  let ran = 0;
  let firstError = null;
  const deadline = performance.now() + 1000 * (job.seconds ?? Infinity);
  for (const [feed, feeds] of job.feeds.entries()) {
    try {
      const [seconds, outputs, parts] = await runOnce(ort, job, session, feeds);
      await send(address, { job: job.number, feed, seconds, outputs }, parts);
    } catch (error) {
      if (job.enough === null) throw error;
      firstError ??= error;
      await send(address, { job: job.number, feed, refused: messageOf(error) });
      continue;
    }
    if (++ran === job.enough || performance.now() > deadline) break;
  }
  if (firstError && !ran) throw firstError;
  return !firstError;
}

// Returns whether the runtime can serve another job.
export async function doJob(ort, job, address) {
  ort.env.wasm.numThreads = 1;
  let isSound = false;
  let error = null;
  try {
    const session = await ort.InferenceSession.create(new Uint8Array(bytesOf(job, job.model)), {
      executionProviders: [job.provider],
      graphOptimizationLevel: job.level,
      externalData: await Promise.all(job.externalData.map(fetched)),
      extra: job.config,
      logSeverityLevel: job.logsPlacement ? 0 : 4,
    });
    await send(address, { job: job.number, loaded: true, log: takeLog() });
    isSound = await runAll(ort, job, session, address);
    await session.release();
  } catch (thrown) {
    error = messageOf(thrown) || "the session failed";
    isSound = /Could not find an implementation|Provider type for/.test(error);
  }
  await send(address, { job: job.number, done: true, error, log: takeLog() });
  return isSound;
}

async function fetched({ path, data }) {
  return { path, data: new Uint8Array(await (await fetch(data)).arrayBuffer()) };
}
