"""What `spamd setup` prints, apart from any one mail server."""

import subprocess

import pytest
import yaml

from scripts.generate_files import ROOT, generated_files
from tests.daemon_process import Daemon
from tests.host.setup_output import Service, apply, printed, steps
from tests.peers import require
from tests.peers.dovecot import Dovecot


def test_the_shipped_copies_are_what_setup_prints():
    paths = [ROOT / "config/spamd.yaml", *(ROOT / "systemd").iterdir(), *(ROOT / "config/dovecot").iterdir()]
    shipped = {str(path): path.read_text() for path in paths}
    assert shipped == {file.path: file.content for file in generated_files()}, "run: make generated"


@pytest.mark.parametrize("peer", ["postfix", "exim", "dovecot", "systemd"])
def test_it_changes_nothing_and_ends_with_teaching_ham(home, peer):
    daemon = Daemon(home, ["milter"])
    script = printed(daemon, peer, "--directory", home / "peer")
    assert list(home.iterdir()) == [daemon.config]
    assert " is down" in script and "-s 104857600" in script
    assert f"learn ham --config {daemon.config} " in script.splitlines()[-1]
    subprocess.run(["sh", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, ["postfix"], "listen.milter"),
        ({}, ["postfix", "--hook", "proxy"], "listen.smtp"),
        ({"socket": "/run/a b;c"}, ["dovecot"], "cannot go in a mail server's settings"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(home, settings, arguments, cause):
    result = Daemon(home, **settings).cli("setup", *arguments, "--directory", home)
    assert (result.returncode, result.stdout) == (78, b"") and cause in result.stderr.decode()


def test_a_socket_that_dovecot_cannot_reach_is_pointed_out(daemon, home):
    assert f"cannot enter {daemon.state}" in daemon.cli("setup", "dovecot", "--directory", home).stderr.decode()


def test_wildcard_and_ipv6_listeners_become_addresses_to_dial(home):
    daemon = Daemon(home, listen={"milter": "0.0.0.0:2001", "spamc": "[::]:2002"})
    assert "inet:127.0.0.1:2001," in printed(daemon, "postfix", "--directory", home)
    assert "spamd_address = ::::1 2002\n" in printed(daemon, "exim", "--directory", home)


def test_missing_settings_are_appended_but_never_overwrite_a_section(home):
    daemon, options = Daemon(home), ["--account", "vmail", "--domain", "example.org"]
    daemon.config.write_bytes(f"\ufeff# Ours.\r\nstate_dir: {home}/state".encode())
    for _ in range(2):
        apply(daemon, "dovecot", home, *options, without="install|sievec|chmod 644")
    assert "# Ours." in (text := daemon.config.read_text()) and text.count("users:") == 1
    assert yaml.safe_load(text)["feedback"] == {"trusted_accounts": ["vmail"]}

    step = steps(daemon, "dovecot", "--directory", home, *options, "--domain", "example.net")[0]
    assert step["by_hand"] and not step["files"]
    assert step["settings"] == {"users": {"domains": ["example.net", "example.org"]}}


def test_dovecots_own_sieve_settings_stay_when_setup_is_applied_twice(home):
    if not subprocess.check_output([require("dovecot"), "--version"]).startswith(b"2.3"):
        pytest.skip("only Dovecot 2.3 numbers its rules")
    theirs = [
        f"sieve_before = {home}/theirs.sieve",
        f"sieve_pipe_bin_dir = {home}/bin",
        "sieve_global_extensions = +editheader",
        "imapsieve_mailbox1_name = Archive",
    ]
    more = "\n".join(["protocol imap {\nmail_plugins = imap_zlib\n}\nplugin {", *theirs, "}"])
    dovecot = Dovecot(home / "dovecot", more)
    with Service(home) as daemon:
        for _ in range(2):
            apply(daemon, "dovecot", dovecot.config)
    merged = subprocess.check_output([require("doveconf"), "-c", dovecot.config / "dovecot.conf", "-n"], text=True)
    for line in *theirs, "sieve_before2 =", "imapsieve_mailbox2_name = *", "imap_zlib imap_sieve":
        assert line in merged
    assert "sieve_before3" not in merged and "mailbox3" not in merged and (home / "bin/spamd-report").exists()
