// Calls to the server, and the API key, which is held in memory only.

const PATIENCE_SECONDS = 30;
const SMALL_UPLOAD_BYTES = 1e6;

let key = "";

export const failure = (reason) => ({ verdict: "error", reason });
export const NEEDS_KEY = failure("Enter the API key above.");

/** For an answer that is not this API's, and so comes from a proxy or gateway on the way. */
function describeProxyAnswer(status) {
  if (status === 413) return "A proxy in front of the server refused the file as too large (HTTP 413).";
  if (status === 504) return "A proxy gave up waiting for the server (HTTP 504).";
  if (status === 502 || status === 503) return `A proxy could not get an answer from the server (HTTP ${status}).`;
  if (status >= 400) return `Something in front of the server refused the request (HTTP ${status}).`;
  return `Something other than the server answered, perhaps a sign-in page (HTTP ${status}).`;
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function interpret({ status, responseText }, expected) {
  const body = parse(responseText);
  if (status === 204 && expected === null) return {};
  if ([200, 201].includes(status) && typeof body?.[expected] === "string") return body;
  if (body?.verdict !== "error") return failure(describeProxyAnswer(status));
  return status === 401 ? NEEDS_KEY : failure(body.reason);
}

/**
 * A good answer has the field `expected`. Gives up after `patience` seconds in which nothing was sent or answered:
 * unlike fetch, this sees an upload move.
 */
function call(path, expected, { body, method = body ? "POST" : "GET", signal, patience = PATIENCE_SECONDS } = {}) {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve(failure("Cancelled."));
    const request = new XMLHttpRequest();
    const cancel = () => request.abort();
    let timer;
    let problem = `No answer came within ${patience} s. The server, or a proxy in front of it, may be stuck.`;

    function wait() {
      clearTimeout(timer);
      timer = setTimeout(cancel, patience * 1000);
    }

    request.upload.onprogress = wait;
    request.onerror = () => {
      problem = "The connection failed. The server may be down";
      // Some proxies refuse a large upload by hanging up, and the browser then hides their answer.
      const large = body instanceof FormData && body.get("file").size > SMALL_UPLOAD_BYTES;
      problem += large ? ", or a proxy may refuse a file this large." : ".";
    };
    request.onloadend = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      resolve(request.status ? interpret(request, expected) : failure(problem));
    };
    signal?.addEventListener("abort", cancel);
    request.open(method, path);
    if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
    request.send(body);
    wait();
  });
}

export const describeServer = () => call("v1/info", "model");
export const openSession = (options) => call("v1/sessions", "token", { body: JSON.stringify(options) });
export const readSession = (id) => call(`v1/sessions/${id}`, "status");
export const deleteSession = (id) => call(`v1/sessions/${id}`, null, { method: "DELETE" });
export const streamGreeting = (face) => ({ key, face });

export function predict(file, fields, options) {
  const body = new FormData();
  body.append("file", file, "upload"); // the server has no use for the real name
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return call("v1/predict", "model", { body, ...options });
}

export function useKey(entered) {
  // Keys are visible ASCII. Anything else could not go into a header, and is simply a wrong key.
  key = entered.trim().replace(/[^!-~]/g, " ");
}
