"""The Flower ClientApp of a site."""

import os
from pathlib import Path
from unittest.mock import patch

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from hftd.study.flower import wire
from hftd.study.flower.processes import SITE_VARIABLE
from hftd.study.responder import Responder

app = ClientApp()


@app.query()
def answer(message: Message, context: Context) -> Message:
    responder = Responder(Path(os.environ[SITE_VARIABLE]))
    reply = responder.reply(wire.unpacked(message.content))
    return Message(wire.packed(reply), reply_to=message)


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
