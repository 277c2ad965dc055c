"""The package under a live systemd, by the commands of docs/switch.md and the changelog."""

import email
import email.policy
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemon_process import wait_until
from tests.host.test_whole_site import RAFFLE, deliver, faults, file_old_mail
from tests.peers.booted import POSTMASTER
from tests.peers.debian import USERS
from tests.peers.dovecot import Mailboxes
from tests.sample_mail import ham

pytestmark = pytest.mark.timeout(1800)

INSTALL = "apt-get install -y --no-install-recommends /srv/spamd-bayes.deb"
SERVERS = "postconf -n; postconf -M; doveconf -n"
# Only spamd catches this one.
PITCH = b"From: rich@crypto.example\nSubject: FREE bonus\nMessage-ID: <1@crypto.example>\n\n" + (
    b"Act now, this exclusive offer expires at midnight!\nLuxury replica watches at unbeatable discount prices!\n"
)


def folders(user=USERS[0]):
    return [deliver(raw, user)[0] for raw in (PITCH, ham(1))]


def status(host):
    return json.loads(host.run("spamd status --json"))


def failed_units(host):
    return [
        line.split()[0] for line in host.run("systemctl list-units --failed --plain --no-legend 'spamd*'").splitlines()
    ]


def notes_after(host, job):
    """Run a job, or wait for the run that is under way. Returns the administrator's new mail."""
    host.run(f"systemctl start spamd-bayes-{job}")
    wait_until(lambda: not host.run("postqueue -j"))
    with Mailboxes(143, POSTMASTER) as mailboxes:
        notes = [email.message_from_bytes(raw, policy=email.policy.default) for raw in mailboxes.messages("INBOX")]
        if notes:
            mailboxes.move_all("INBOX", "Read")
    return [f"{note['Subject']}\n{note.get_content()}" for note in notes]


def test_from_the_package_through_trial_live_reboot_and_upgrade_to_purge(host):
    file_old_mail()
    assert deliver(RAFFLE, USERS[0])[0] == "Junk"  # By SpamAssassin.
    before, processes = host.run(SERVERS), host.run("pgrep -x 'master|dovecot'")
    host.run(INSTALL)
    assert not status(host)["ready"] and host.run("systemctl is-active spamd spamd-bayes") == "active\n" * 2
    assert (host.run(SERVERS), host.run("pgrep -x 'master|dovecot'")) == (before, processes)
    switched = host.run("systemctl is-active spamd-bayes-{release.socket,summary.timer}", check=False)
    assert switched.split() == ["active", "inactive"]
    assert "started version=" in host.run("journalctl -t spamd-bayes")
    assert "--when-down" in host.run("man spamd-setup") and "required_score" in host.run("man spamd.yaml")
    completing = ". /usr/share/bash-completion/completions/spamd; COMP_WORDS=(spamd doc) COMP_CWORD=1"
    assert host.run(f"{completing}; _spamd_completion spamd; echo $COMPREPLY") == "doctor\n"
    host.run("spamd demo; /usr/lib/spamd-bayes/bin/python3 -c 'import psycopg, cryptography.fernet, lz4.frame'")

    host.run("spamd setup dovecot | sh -e; spamd setup postfix --when-down defer | sh -e")
    assert status(host)["shadow"] and folders() == ["INBOX", "INBOX"] and faults(host) == []
    host.run("spamd setup live | sh -e")
    assert folders() == ["Junk", "INBOX"] and faults(host) == []
    assert host.run("systemctl is-active spamd-bayes-{release.socket,summary.timer}") == "active\ninactive\n"
    host.run("systemctl start spamd-bayes-summary")

    host.run("systemctl stop spamd-bayes")
    with Mailboxes(143, USERS[2]) as mailboxes:
        mailboxes.put("INBOX", ham(2))
        mailboxes.move_all("INBOX", "Junk")
    host.reboot()
    wait_until(lambda: "move" in host.run("spamd history --kind report --json"))
    assert folders() == ["Junk", "INBOX"] and deliver(ham(2), USERS[2])[0] == "Junk"
    host.run("systemctl start spamd-bayes-sweep")
    assert "Looked at" in host.run("journalctl -u spamd-bayes-sweep")
    assert failed_units(host) == [] and faults(host) == []

    earlier = status(host)
    host.run("systemctl disable --now spamd-bayes-sweep.timer")
    host.run(f"{INSTALL} --reinstall")
    assert status(host)["started"] > earlier["started"] and status(host)["digest"] == earlier["digest"]
    assert folders() == ["Junk", "INBOX"] and faults(host) == []
    host.run("spamd config --set listen.http=127.0.0.1:832; spamd setup systemd | sh -e")
    assert host.run("cd /etc/systemd/system; ls -d spamd*") == "spamd-bayes.service\n" and faults(host) == []
    assert host.run("systemctl is-enabled spamd-bayes-sweep.timer", check=False) == "disabled\n"
    host.run("spamd config --set listen.http=127.0.0.1:7832")

    host.run("apt-get remove -y spamd-bayes")
    assert folders() == ["INBOX", "INBOX"] and host.run(SERVERS) == before
    host.run(INSTALL)
    assert status(host)["digest"] == earlier["digest"]
    host.run("spamd setup dovecot | sh -e; spamd setup postfix | sh -e; systemctl start spamd-bayes-backup")
    host.run("apt-get purge -y spamd-bayes")
    host.reboot()
    assert folders() == ["INBOX", "INBOX"] and deliver(RAFFLE, USERS[0])[0] == "Junk" and host.run(SERVERS) == before
    left = "ls -d /etc/spamd /etc/systemd/system/{,*/}spamd-* /usr/{lib,local/bin}/spamd* /var/{lib,backups}/spamd*"
    assert host.run(left, check=False).split() == ["/var/backups/spamd-bayes"] and failed_units(host) == []


def test_a_dead_filter_is_noticed_and_the_timers_jobs_work(host):
    file_old_mail()
    host.run(f"{INSTALL}; spamd setup dovecot | sh -e; spamd setup postfix | sh -e; spamd setup live | sh -e")
    assert folders() == folders(USERS[2]) == ["Junk", "INBOX"] and notes_after(host, "watch") == []

    host.run("cp /etc/spamd/spamd.yaml /root; sed -i '/^policy:/a \\  requird_score: 4' /etc/spamd/spamd.yaml")
    host.run("if systemctl reload spamd-bayes; then false; fi")
    assert "requird_score" in host.run("journalctl -u spamd-bayes") and folders() == ["Junk", "INBOX"]
    host.run("if systemctl restart spamd-bayes; then false; fi")
    assert failed_units(host) == ["spamd-bayes.service"]
    wait_until(lambda: host.run("systemctl is-active spamd-bayes-watch", check=False) == "activating\n")
    (note,) = notes_after(host, "watch")
    assert note.startswith("spamd is down on mx") and "requird_score" in note
    assert notes_after(host, "watch") == [] and folders() == ["INBOX", "INBOX"]
    host.run("if apt-get remove -y spamd-bayes; then false; fi")  # It could not disconnect Postfix.

    host.run("cp /root/spamd.yaml /etc/spamd")
    host.run("mkdir /run/systemd/system/spamd-bayes-watch.timer.d; cd $_; printf '[Timer]\\nOnActiveSec=0' >now.conf")
    host.run("systemctl daemon-reload; systemctl restart spamd-bayes-watch.timer")
    wait_until(lambda: host.run("systemctl is-active spamd-bayes", check=False) == "active\n", 120)
    host.run("systemctl stop spamd-bayes-watch.timer; systemctl kill -s KILL spamd-bayes")
    wait_until(lambda: host.run("journalctl -u spamd-bayes").count("started version") == 3)
    assert notes_after(host, "watch") == [] and folders() == ["Junk", "INBOX"]
    host.run("postconf smtpd_milters=")
    (note,) = notes_after(host, "watch")
    assert note.startswith("spamd has a fault") and "spamd setup postfix" in note and notes_after(host, "watch") == []

    backups = "/var/backups/spamd-bayes"
    host.run(f"mkdir {backups}; touch {backups}/2020-01-0{{1..6}}.backup; systemctl start spamd-bayes-backup")
    *old, newest = host.run(f"ls {backups}").split()
    assert old == [f"2020-01-0{day}.backup" for day in (3, 4, 5, 6)]
    digest = status(host)["digest"]
    host.run("systemctl stop spamd-bayes; systemctl start spamd-bayes-backup")
    host.run(f"spamd restore --replace {backups}/{newest}; systemctl start spamd-bayes")
    assert status(host)["digest"] == digest
    host.run(f"rm -r {backups}; touch {backups}; if systemctl start spamd-bayes-backup; then false; fi")
    (note,) = notes_after(host, "watch")
    assert "spamd-bayes-backup.service has failed" in note
    (note,) = notes_after(host, "monthly")
    assert note.startswith("spamd on mx in ") and ("b.example" in note or host.run("date +%d") == "01\n")


def test_a_daemon_that_keeps_dying_is_left_failed_and_a_remote_dovecots_host_runs_none(host):
    host.run(f"{INSTALL}; systemctl stop spamd-bayes; head -c 9000 /dev/urandom >/var/lib/spamd/journal.db")
    host.run("if systemctl start spamd-bayes; then false; fi")
    wait_until(lambda: "repeated too quickly" in host.run("journalctl -u spamd-bayes"), 120)
    (note,) = notes_after(host, "watch")
    assert note.startswith("spamd is down") and "spamd repair" in note and failed_units(host) == ["spamd-bayes.service"]

    host.run(f"spamd setup systemd --server http://127.0.0.1:7832 | sh -e; {INSTALL} --reinstall")
    host.reboot()
    states = host.run("systemctl is-active spamd-bayes{,-backup.timer,-spool.timer,-watch.timer}", check=False)
    assert states.split() == ["inactive", "inactive", "active", "active"]


@pytest.fixture
def wheels(home, release):
    """Of the old release and of this one. They are made before the host, which has no network."""
    source = Path(__file__).parents[2]
    subprocess.run(["git", "-C", source, "archive", "--prefix=old/", "-o", home / "old.tar", release], check=True)
    for age, project in ("old", home / "old.tar"), ("new", source):
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "-w", home / "wheels" / age, project], check=True)
    return home / "wheels"


@pytest.mark.parametrize("release", ["37c89cc", "93b1608"], ids=["0.1.0", "0.2.0"])
@pytest.mark.parametrize("way", ["package", "pip"])
def test_a_running_site_in_opt_upgrades_by_the_changelog(wheels, host, release, way):
    if not host.run("python3 -V").startswith("Python {}.{}.".format(*sys.version_info)):
        pytest.skip("The wheels are for this machine's Python, and the host has another.")
    wheels.rename(host.root / "srv/wheels")
    pip = "/opt/spamd/bin/pip install --no-index -f /srv/wheels/{0} /srv/wheels/{0}/spamd-*.whl"
    host.run(f"python3 -m venv /opt/spamd; {pip.format('old')}; ln -s /opt/spamd/bin/spamd /usr/local/bin/spamd")
    file_old_mail()
    host.run("spamd setup systemd | sh -e; spamd setup dovecot | sh -e; spamd setup postfix --when-down defer | sh -e")
    if release == "37c89cc":
        host.run("spamd learn ham /var/vmail/*/Maildir/.Archive/cur; spamd learn spam /var/vmail/*/Maildir/.Junk/new")
    else:
        host.run("spamd setup live | sh -e; systemctl disable --now spamd-bayes-sweep.timer")
    with Mailboxes(143, USERS[2]) as mailboxes:
        mailboxes.put("INBOX", ham(2))
        mailboxes.move_all("INBOX", "Junk")
    assert folders() == ["Junk", "INBOX"] and deliver(ham(2), USERS[2])[0] == "Junk"
    lessons = status(host)["lessons"]

    host.run("spamd backup /var/backups/before-upgrade.backup")
    host.run(INSTALL if way == "package" else pip.format("new"))
    assert folders() == ["Junk", "INBOX"]
    host.run("spamd setup systemd | sh -e; spamd setup dovecot | sh -e; spamd setup postfix | sh -e")
    if way == "package":
        host.run("rm -r /opt/spamd")
        assert host.run("ls /etc/systemd/system").count("spamd") == 0
    assert faults(host) == [] and all(status(host)["lessons"][label] >= lessons[label] for label in ("ham", "spam"))

    host.reboot()
    assert folders() == ["Junk", "INBOX"] and deliver(ham(2), USERS[2])[0] == "Junk"
    assert "default_action=tempfail" in host.run("postconf smtpd_milters")
    host.run("systemctl start spamd-bayes-{sweep,backup,monthly}")
    assert faults(host) == [] and failed_units(host) == []
    timers = host.run("systemctl is-active spamd-bayes-{watch,backup,sweep}.timer", check=False).split()
    assert timers == ["active", "active", "active" if release == "37c89cc" else "inactive"]
