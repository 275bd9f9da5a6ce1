"""`POST /v1/predict`."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from iadg.inference import Model
from iadg.media import Limits, TooLargeError, holds_video
from iadg.server import schema
from iadg.server.limits import ServerLimits
from iadg.server.logs import log_fault
from iadg.server.metrics import Metrics
from iadg.server.uploads.form import Upload, check_headers, read_upload
from iadg.server.uploads.previews import preview
from iadg.server.uploads.workers import UploadWorkers

# A larger picture can take gigabytes to decode, however small its file, so those are judged one at a time.
_LARGE_PIXELS = 65_000_000


def predict_route(model: Model, limits: ServerLimits, workers: UploadWorkers, metrics: Metrics) -> APIRouter:
    router = APIRouter()
    all_sizes = Limits(limits.megapixels * 1_000_000, limits.video_seconds, limits.images)
    usual_sizes = replace(all_sizes, pixels=min(all_sizes.pixels, _LARGE_PIXELS))
    refusals: dict[int | str, str] = {
        408: f"The upload took over {limits.upload_seconds:g} s, or stalled for {limits.stall_seconds:g} s.",
        413: f"Over {limits.megabytes:g} MB, {limits.megapixels:g} megapixels, "
        f"{limits.images} pages or frames of a picture, "
        f"or {limits.video_seconds:g} s of video.",
        422: "The form or the file cannot be read, or a field is unknown or repeated.",
        503: f"The server already holds {limits.queue} requests. Try again after `Retry-After` seconds.",
    }

    @router.post(
        "/v1/predict",
        response_model=schema.Prediction,
        response_description="The upload was judged: `live`, `spoof` or `no_face`.",
        responses=schema.failures(refusals),
        openapi_extra={"requestBody": schema.UPLOAD_FORM},
    )
    async def predict(request: Request) -> Response:
        """Judges one picture or video. The upload is held in memory and never kept."""
        check_headers(request, limits)
        with workers.reserve():
            upload = await read_upload(request, limits)
            try:
                answer = await workers.run(lambda: _judge(model, upload, usual_sizes), request)
            except TooLargeError:  # known from the file's header, so nothing is decoded twice
                if usual_sizes == all_sizes or holds_video(upload.content):
                    raise
                answer = await workers.run(lambda: _judge(model, upload, all_sizes), request, large=True)
        if answer["verdict"] == "error":  # bad input raises, so this is the model's own fault
            log_fault(metrics, "server_fault", answer["reason"])
            raise HTTPException(500, answer["reason"])
        metrics.verdicts.labels(answer["verdict"]).inc()
        if answer["score"] is not None:
            metrics.scores.labels("upload").observe(answer["score"])
        return JSONResponse(answer)

    return router


def _judge(model: Model, upload: Upload, limits: Limits) -> dict[str, Any]:
    result = model.predict_or_raise(upload.content, upload.face, limits)
    answer = {"input": upload.name, **result.to_dict()}
    if upload.preview and result.verdict != "error" and (shown := preview(model, upload, result, limits)):
        answer["preview"] = shown.model_dump()
    return answer
