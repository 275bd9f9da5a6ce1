"""The JSON that the server answers, as the OpenAPI description gives it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from iadg.faces.hints import Hint
from iadg.server.limits import ServerLimits


class Face(BaseModel):
    """One judged face."""

    box: list[float] = Field(description="x, y, width and height, in pixels of the upright picture.")
    score: float = Field(description="From 0 to 1; higher is live.")
    verdict: Literal["live", "spoof", "no_face"] = Field(
        description="`live` if the score is at least the threshold. `no_face` if it could not be judged."
    )
    hints: list[Hint] = Field(description="What this person could change, such as `too_dark`.")
    seconds: list[float] | None = Field(default=None, description="In a video: when first and last seen.")


class Preview(BaseModel):
    """A small upright copy of the image that the boxes refer to."""

    width: int = Field(description="Of the full image, as the boxes count it.")
    height: int = Field(description="Of the full image.")
    jpeg: str = Field(description="In base64, at most 1,280 pixels a side.")


class Prediction(BaseModel):
    """The line that `iadg predict --json` prints. Accept only on `live`."""

    input: str = Field(description="The name that the upload came with.")
    verdict: Literal["live", "spoof", "no_face"] = Field(description="`live` only if every judged face is.")
    score: float | None = Field(description="From 0 to 1; higher is live. Null for `no_face`.")
    threshold: float = Field(description="The lowest score that is accepted.")
    faces: list[Face] = Field(description="The faces that were large enough to judge.")
    hints: list[Hint] = Field(description="What to change for a better picture. Empty for a good one.")
    model: str = Field(description="The SHA-256 of the model file.")
    reason: str | None = Field(default=None, description="Present for `no_face`, and for a video's `spoof`.")
    warning: str | None = Field(default=None, description="Present for a damaged video that is a `spoof`.")
    preview: Preview | None = Field(default=None, description="Present for a picture, if it was asked for.")


class Failure(BaseModel):
    """The answer to every request that fails. It has a prediction's keys, and nothing in them."""

    input: None = None
    verdict: Literal["error"] = Field(default="error", description="Never anything else.")
    score: None = None
    threshold: None = None
    faces: list[Face] = Field(default=[], description="Empty.")
    hints: list[Hint] = Field(default=[], description="Empty.")
    model: None = None
    reason: str = Field(description="The cause, in one line.")


class Health(BaseModel):
    """A sign of life."""

    status: Literal["ok"] = "ok"


class Info(BaseModel):
    """The model being served, and the limits in force."""

    name: str = Field(description="The model's name.")
    model: str = Field(description="The SHA-256 of the model file.")
    threshold: float = Field(description="The lowest score that is accepted.")
    terms: str = Field(description="The model's terms of use.")
    limits: ServerLimits = Field(description="Requests past these are refused.")


class FromClient(BaseModel):
    # Unknown fields are refused, because a client would take an ignored field to have been obeyed.
    model_config = ConfigDict(extra="forbid", strict=True)


# The form is read by hand, to keep it off the disk, so FastAPI cannot describe it.
UPLOAD_FORM: dict[str, Any] = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["file"],
                "additionalProperties": False,
                "properties": {
                    "file": {"type": "string", "format": "binary", "description": "A picture or a video."},
                    "face": {
                        "type": "string",
                        "enum": ["all", "largest"],
                        "default": "all",
                        "description": "Judge every face (the default), or only the largest.",
                    },
                    "preview": {
                        "type": "string",
                        "enum": ["false", "true"],
                        "default": "false",
                        "description": "Also answer with a small copy of the picture, to draw the boxes on.",
                    },
                },
            }
        }
    },
}


def failures(reasons: dict[int | str, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Failure, "description": reason} for status, reason in reasons.items()}
