// Opens the camera and takes frames from it.
const PROBLEMS = {
  NotAllowedError: "Camera access was refused. Allow it in the browser's site settings.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera is in use by another program.",
};
const JPEG_QUALITY = 0.95; // the model reads fine texture
const canvas = document.createElement("canvas");

export function describeProblem(error) {
  if (!isSecureContext) return "Browsers allow the camera only on localhost or over HTTPS.";
  return PROBLEMS[error.name] ?? "The camera could not be used.";
}

/** Plays the camera in `video` until `signal` aborts. `onEnded` is called if the camera goes away. */
export async function openCamera(video, signal, onEnded) {
  const stream = await navigator.mediaDevices.getUserMedia({
    video: { facingMode: "user", width: { ideal: 1280 }, height: { ideal: 720 } },
  });
  const [track] = stream.getVideoTracks();
  if (signal.aborted) return track.stop();
  signal.addEventListener("abort", () => {
    track.stop();
    video.srcObject = null;
  });
  track.addEventListener("ended", onEnded, { signal });
  video.srcObject = stream;
  await video.play();
}

/** Waits for a frame that differs from the one before, so that a frozen camera gets no verdict. */
export async function nextFrame(video, signal) {
  const before = await bytesOf(await takeFrame(video));
  while (!signal.aborted) {
    const frame = await takeFrame(video);
    if (differ(before, await bytesOf(frame))) return frame;
  }
}

const bytesOf = async (blob) => new Uint8Array(await blob.arrayBuffer());
const differ = (one, other) => one.length !== other.length || one.some((byte, at) => byte !== other[at]);

async function takeFrame(video) {
  await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
  canvas.width = video.videoWidth;
  canvas.height = video.videoHeight;
  canvas.getContext("2d").drawImage(video, 0, 0);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", JPEG_QUALITY));
}
