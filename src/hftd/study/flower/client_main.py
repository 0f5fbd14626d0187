"""The program that Flower starts at a site for each message."""

import argparse
import gc


def main() -> None:
    """`flwr-clientapp`, but with our app, whatever code the coordinator has sent.

    Flower would unpack and run the coordinator's bundle. If a later Flower renames either of
    these functions, patching fails, and the site answers nothing.
    """
    # Imports make many objects and no garbage, and they are most of a message's time.
    gc.disable()
    from unittest.mock import patch

    from flwr.common.args import add_args_flwr_app_common, try_obtain_flwr_app_token

    # Not through Flower's own command, which would import a whole SuperNode as well.
    from flwr.supernode.runtime.run_clientapp import run_clientapp

    from hftd.study.flower.client_app import app

    gc.freeze()
    gc.enable()
    parser = argparse.ArgumentParser()
    parser.add_argument("--runtime-api-address", required=True)
    add_args_flwr_app_common(parser)
    given = parser.parse_args()
    runtime = run_clientapp.__module__
    with (
        patch(f"{runtime}.install_from_fab"),
        patch(f"{runtime}.get_load_client_app_fn", return_value=lambda *_: app),
    ):
        run_clientapp(
            given.runtime_api_address,
            try_obtain_flwr_app_token(given),
            insecure=given.insecure,
            parent_pid=given.parent_pid,
            runtime_dependency_install=False,
        )
