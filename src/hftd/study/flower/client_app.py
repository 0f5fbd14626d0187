"""The Flower ClientApp of a site."""

import os
import traceback
from pathlib import Path
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from hftd.protocol.messages import MalformedError
from hftd.study.flower import wire
from hftd.study.flower.processes import SITE_VARIABLE
from hftd.study.responder import Responder

app = ClientApp()


@app.query()
def answer(message: Message, context: Context) -> Message:
    try:
        reply = Responder(Path(os.environ[SITE_VARIABLE])).reply(_request(message))
        return Message(wire.packed(reply), reply_to=message)
    except Exception:
        # Only a site that cannot write its record comes here. Flower sends on an error's text.
        traceback.print_exc()
        raise RuntimeError("The site could not record its reply.") from None


def _request(message: Message) -> Any:
    """Return the request, or None for one that cannot be read and so will be refused."""
    try:
        return wire.unpacked(message.content)
    except MalformedError:
        return None
