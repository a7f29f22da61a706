// One runtime of onnxruntime-web.
import { doJob } from "./session.mjs";

let compiled = null;
WebAssembly.instantiateStreaming = async (response, imports) => {
  if (compiled) (await response).body.cancel();
  compiled ??= await WebAssembly.compileStreaming(response);
  return { module: compiled, instance: await WebAssembly.instantiate(compiled, imports) };
};

// The page hears only of errors.
onunhandledrejection = ({ reason }) => reportError(reason);

onmessage = async ({ data }) => {
  compiled ??= data.compiled;
  const isSound = await doJob(await import("./ort.mjs"), data.job, data.address);
  postMessage({ isSound, compiled });
};
