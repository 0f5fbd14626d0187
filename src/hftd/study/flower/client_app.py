"""The Flower ClientApp of a site."""

import os
import traceback
from pathlib import Path
from typing import Any
from unittest.mock import patch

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


def main() -> None:
    """`flwr-clientapp`, but with the app above, whatever code the coordinator has sent.

    Flower would unpack and run the coordinator's bundle. If a later Flower renames either of
    these functions, patching fails, and the site answers nothing.
    """
    from flwr.supernode.cli.flwr_clientapp import flwr_clientapp

    runtime = "flwr.supernode.runtime.run_clientapp"
    with (
        patch(f"{runtime}.install_from_fab"),
        patch(f"{runtime}.get_load_client_app_fn", return_value=lambda *_: app),
    ):
        flwr_clientapp()
