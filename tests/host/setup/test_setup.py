"""What `spamd setup` prints, apart from any one mail server."""

import subprocess

import pytest

from scripts.generate_files import ROOT, generated_files
from tests.daemon_process import SPAMD, Daemon
from tests.host.setup_output import Service, apply, printed
from tests.peers import require
from tests.peers.dovecot import Dovecot
from tests.sample_mail import ham, spam


def test_the_shipped_copies_are_what_setup_prints():
    paths = [ROOT / "config/spamd.yaml", *(ROOT / "systemd").iterdir(), *(ROOT / "config/dovecot").iterdir()]
    shipped = {str(path): path.read_text() for path in paths}
    assert shipped == {file.path: file.content for file in generated_files()}, "run: make generated"


@pytest.mark.parametrize("peer", ["postfix", "exim", "dovecot", "systemd", "prometheus"])
@pytest.mark.parametrize("options", [[], ["--remove"]])
def test_it_changes_nothing_and_prints_a_shell_script(home, peer, options):
    daemon = Daemon(home, ["milter"])
    script = printed(daemon, peer, "--directory", home / "peer", *options)
    assert list(home.iterdir()) == [daemon.config]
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


def test_the_settings_may_be_named_before_the_server(home):
    daemon = Daemon(home, listen={"milter": "127.0.0.1:2001"})
    command = [*SPAMD, "setup", "--config", daemon.config, "postfix", "--directory", home]
    assert b"inet:127.0.0.1:2001," in subprocess.check_output(command)


def test_wildcard_and_ipv6_listeners_become_addresses_to_dial(home):
    daemon = Daemon(home, listen={"milter": "0.0.0.0:2001", "spamc": "[::]:2002"})
    assert "inet:127.0.0.1:2001," in printed(daemon, "postfix", "--directory", home)
    assert "spamd_address = ::::1 2002\n" in printed(daemon, "exim", "--directory", home)


def test_missing_settings_are_merged_into_the_file_and_a_copy_is_kept(home):
    daemon, options = Daemon(home), ["--account", "vmail", "--domain", "example.org"]
    original = f"\ufeff# Ours.\r\nstate_dir: {home}/state\r\nUsers:\r\n  domains: [example.net]".encode()
    daemon.config.write_bytes(original)
    for _ in range(2):
        apply(daemon, "dovecot", home, *options, without="hash|install|sievec|chmod 644")
    assert "# Ours." in daemon.config.read_text() and (home / "spamd.yaml.before-spamd").read_bytes() == original
    assert daemon.settings["feedback"] == {"trusted_accounts": ["vmail"]}
    assert daemon.settings["Users"] == {"domains": ["example.net", "example.org"]}


def test_the_copy_of_settings_that_hold_a_password_is_private(home):
    daemon = Daemon(home, store="postgresql://spamd:sesame@db.example/spamd")
    daemon.config.chmod(0o644)
    apply(daemon, "dovecot", home, "--account", "vmail", without="hash|install|sievec|chmod 644")
    assert (home / "spamd.yaml.before-spamd").stat().st_mode & 0o077 == 0


def test_going_live_says_when_only_one_users_mail_would_be_judged(daemon):
    for n in range(20):
        daemon.call("/v1/learn/ham?user=sales", ham(n))
        daemon.call("/v1/learn/spam?user=sales", spam(n))
    assert "came from sales, so it judges no other user's mail" in daemon.cli("setup", "live").stderr.decode()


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
    for line in *theirs, "sieve_before3 =", "imapsieve_mailbox3_name = *", "imap_zlib imap_sieve":
        assert line in merged
    assert "sieve_before4" not in merged and "mailbox4" not in merged and (home / "bin/spamd-report").exists()
