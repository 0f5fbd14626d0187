"""The program that Flower starts at a site for each message."""

import gc


def main() -> None:
    """`flwr-clientapp`, but with our app, whatever code the coordinator has sent.

    Flower would unpack and run the coordinator's bundle. If a later Flower renames either of
    these functions, patching fails, and the site answers nothing.
    """
    # Imports make many objects and no garbage, and they are most of a message's time.
    gc.disable()
    from unittest.mock import patch

    from flwr.supernode.cli.flwr_clientapp import flwr_clientapp

    from hftd.study.flower.client_app import app

    gc.freeze()
    gc.enable()
    runtime = "flwr.supernode.runtime.run_clientapp"
    with (
        patch(f"{runtime}.install_from_fab"),
        patch(f"{runtime}.get_load_client_app_fn", return_value=lambda *_: app),
    ):
        flwr_clientapp()
