"""A session as the store holds it. During an upgrade, older and newer servers share these."""

import json
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from iadg.server.errors import SessionError
from iadg.server.sessions.schema import USUAL_TURNS, CheckOptions, Status


class Record(BaseModel):
    # Version 1 had no `version`, and `passive` in place of `options`. Its servers cannot parse a record
    # without `passive`, which keeps them from running a weaker check than the backend asked for.
    version: Literal[2] = 2
    status: Status
    options: CheckOptions
    public_key: str
    result_seconds: float
    """The store keeps a record this long past its status's deadline, so only the store's clock counts."""
    reference: str | None = None
    """Encrypted."""
    opened_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    claim_id: str = ""
    """Lets a server tell whether its own write arrived, when the store's answer was lost."""
    code: str = ""
    """Why it failed."""
    sealed: str = ""
    """The encrypted Outcome."""

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "failed")

    def changed(self, **fields: object) -> Record:
        return self.model_copy(update=fields)

    @staticmethod
    def parse(text: str) -> Record:
        fields = json.loads(text)
        if "version" not in fields:
            fields["options"] = {"turns": 0 if fields["passive"] else USUAL_TURNS, "light": False}
        try:
            return Record.model_validate(fields)
        except ValidationError:  # a later version, or an option that this server could not honour
            raise SessionError("server_outdated") from None
