"""Keys that sites make themselves, the settings of a study, and what goes wrong in joining."""

import http.server
import inspect
import shutil
import ssl
import stat
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest
from known import ROOT, SMALL_FIT, command, small_log

import hftd
from hftd.settings.table import read_toml
from hftd.study.flower import supernode
from hftd.study.flower.processes import Child
from hftd.study.preview_summary import QUERIES
from hftd.study.settings import SiteSettings

NAMES = ["north", "south", "west"]
FLAGS = ["--config", ROOT / "tests/stored/1/fit/config.toml"]


@pytest.fixture
def public(tmp_path):
    return {name: hftd.study.keygen(tmp_path / name) for name in NAMES}


def test_no_private_key_of_a_site_reaches_the_coordinator(tmp_path, public):
    folders = hftd.study.init(tmp_path / "study", public_keys=public, secure=True, **SMALL_FIT)
    private = [path for path in (tmp_path / "west").iterdir() if path != public["west"]]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    sent = [*public.values(), *(path for own in folders.values() for path in own.iterdir())]
    assert not any(b"PRIVATE" in path.read_bytes() for path in sent)
    draft = read_toml(folders["west"] / "site.toml")
    assert (draft["secure"], draft["min_cell"]) == (True, 5)
    assert all(key and key in public[name].read_text() for name, key in draft["roster"].items())


def test_keys_are_never_overwritten(tmp_path, public):
    before = (tmp_path / "west/site.key").read_bytes()
    with pytest.raises(hftd.InputError, match="already exists"):
        hftd.study.keygen(tmp_path / "west")
    assert (tmp_path / "west/site.key").read_bytes() == before


def test_a_public_key_that_went_through_windows_is_the_same(tmp_path, public):
    clean = hftd.study.init(tmp_path / "clean", public_keys=public, secure=True, **SMALL_FIT)
    public["west"].write_text(public["west"].read_text() + "\n", "utf-8-sig", newline="\r\n")
    mailed = hftd.study.init(tmp_path / "mailed", public_keys=public, secure=True, **SMALL_FIT)
    assert read_toml(mailed["west"] / "site.toml") == read_toml(clean["west"] / "site.toml")
    assert read_toml(tmp_path / "mailed/study.toml") == read_toml(tmp_path / "clean/study.toml")


def test_a_site_notices_that_the_roster_has_another_key_for_it(tmp_path, public):
    folders = hftd.study.init(tmp_path / "study", public_keys=public, secure=True, **SMALL_FIT)
    shutil.copytree(folders["west"], tmp_path / "north", dirs_exist_ok=True)
    with pytest.raises(hftd.InputError, match="has another key for 'west'"):
        hftd.study.join(tmp_path / "north", ROOT / "tests/stored/1/log.csv")


@pytest.mark.parametrize(
    ("sites", "options", "cause"),
    [
        (NAMES[:2], {}, "Masks need 3 or more sites.*--no-secure"),
        (NAMES, {"port": 99999}, "a port from 1 to 65535"),
        (NAMES, {"address": "example.org:99999"}, "from 1 to 65535"),
        (NAMES, {"min_cell": 0}, "min_cell"),
    ],
)
def test_impossible_settings_are_named_and_nothing_is_written(tmp_path, sites, options, cause):
    with pytest.raises(hftd.InputError, match=cause):
        hftd.study.init(tmp_path / "study", sites, **SMALL_FIT | options)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def west(tmp_path, public):
    """The folder of a site that has got its files, with its log."""
    drafts = hftd.study.init(tmp_path / "study", public_keys=public, **SMALL_FIT)
    folder = shutil.copytree(drafts["west"], tmp_path / "west", dirs_exist_ok=True)
    small_log(episodes=40, sites=["west"]).write_csv(folder / "log.csv")
    return folder


def test_a_site_reads_no_data_until_it_has_previewed_and_confirmed(west):
    with pytest.raises(hftd.InputError, match="hftd study preview"):
        hftd.study.join(west, west / "no such log.csv")
    fingerprint = hftd.study.preview(west, west / "log.csv").fingerprint
    with pytest.raises(hftd.InputError, match=f"{fingerprint}. Compare it with the other sites"):
        hftd.study.join(west, west / "no such log.csv")
    with pytest.raises(hftd.InputError, match="another fingerprint"):
        hftd.study.join(west, west / "no such log.csv", fingerprint=fingerprint[::-1])
    for given in (fingerprint.upper().replace("-", " "), None):
        with pytest.raises(hftd.InputError, match="no such log"):
            hftd.study.join(west, west / "no such log.csv", fingerprint=given)


def test_open_sums_are_not_the_coordinators_to_choose(tmp_path, public):
    drafts = hftd.study.init(tmp_path / "study", public_keys=public, secure=False, **SMALL_FIT)
    folder = shutil.copytree(drafts["west"], tmp_path / "west", dirs_exist_ok=True)
    small_log(episodes=40, sites=["west"]).write_csv(folder / "log.csv")
    assert "set secure = false" in hftd.study.preview(folder, folder / "log.csv").refusal
    with pytest.raises(hftd.InputError, match="set secure = false"):
        hftd.study.join(folder, folder / "log.csv")


def test_keys_that_come_after_init_make_the_same_study(tmp_path, public):
    at_once = hftd.study.init(tmp_path / "at-once", public_keys=public, **SMALL_FIT)
    hftd.study.init(tmp_path / "later", NAMES, **SMALL_FIT)
    hftd.study.enrol(tmp_path / "later", {"north": public["north"]})
    with pytest.raises(hftd.InputError, match="lacks the public keys of south, west"):
        hftd.study.serve(tmp_path / "later")
    with pytest.raises(hftd.InputError, match="no site 'wset'"):
        hftd.study.enrol(tmp_path / "later", {"wset": public["west"]})
    with pytest.raises(hftd.InputError, match="the same public key"):
        hftd.study.enrol(tmp_path / "later", {"west": public["north"]})
    flags = [f"--public-key={name}={public[name]}" for name in NAMES[1:]]
    assert "--fingerprint" in command("study", "enrol", tmp_path / "later", *flags).stdout
    for name in ("study.toml", "sites/west/site.toml"):
        assert (tmp_path / "later" / name).read_text() == (tmp_path / "at-once" / name).read_text()
    assert at_once["west"].name == "west"


def test_init_rehearse_and_a_sites_file_have_the_same_defaults(west):
    bare = SiteSettings.checked({"name": "west", "coordinator": "", "columns": []})
    drafted = SiteSettings.read(west, "log.csv")
    assert (bare.secure, bare.min_cell, bare.min_episodes) == (True, 5, 10)
    for key in ("secure", "min_cell", "min_episodes", "own_levels", "show_size", "cluster_sums"):
        assert getattr(drafted, key) == getattr(bare, key)
        for function in (hftd.study.init, hftd.study.rehearse):
            parameter = inspect.signature(function).parameters.get(key)
            assert parameter is None or parameter.default == getattr(bare, key)


def test_the_process_for_a_message_starts_without_the_heavy_packages():
    code = (
        "import sys, hftd.study.flower.client_app\n"
        "from hftd.study import responder\n"
        "for name in sys.argv[1:]: responder.query_kind(name)\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, *QUERIES], text=True).split()
    assert {"numba", "polars", "matplotlib", "scipy.stats"}.isdisjoint(modules)


def test_a_restarted_program_adds_to_its_log(tmp_path):
    for word in ("first", "second"):
        with Child(["echo", word], tmp_path / "log") as child:
            while child.running:
                time.sleep(0.01)
    assert child.output().startswith("second")
    assert (tmp_path / "log").read_text().startswith("first")


@pytest.mark.parametrize(("ahead", "told"), [(0, None), (8, "ahead of"), (-400, "behind")])
def test_a_wrong_clock_is_named(tmp_path, ahead, told):
    hftd.study.init(tmp_path, NAMES, **SMALL_FIT)
    certificates = tmp_path / "certificates"

    class Coordinator(http.server.BaseHTTPRequestHandler):
        def date_time_string(self):
            return formatdate(time.time() - ahead, usegmt=True)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.crt", certificates / "server.key")
    with http.server.HTTPServer(("127.0.0.1", 0), Coordinator) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        arguments = (f"127.0.0.1:{server.server_port}", certificates / "ca.crt")
        if told:
            with pytest.raises(hftd.HftdError, match=f"clock is about .* s {told} the coordinator"):
                supernode.require_near_clock(*arguments)
        else:
            assert supernode.require_near_clock(*arguments) is None
