"""A real Dovecot on a host with no daemon, set up as the manual says."""

import re
import smtplib
import subprocess

import yaml

from tests.cli.commands import as_json
from tests.daemon_process import Daemon
from tests.host.setup.test_systemd import analyze, values
from tests.host.setup_output import GROUP, findings, printed
from tests.host.sweep.filed_mail import note, observed
from tests.peers import require
from tests.peers.dovecot_stores import DovecotStores


def run_setup(host, *arguments):
    script = printed(host, *arguments)
    assert "reload spamd-bayes" not in re.sub("#.*", "", script)
    ours = re.sub(r"^(id|(.* )?systemctl) .*", "", script, flags=re.M)
    ours = re.sub(r"(-g|mail_access_groups) spamd\b", rf"\1 {GROUP.gr_name}", ours)
    subprocess.run(["sh", "-e"], input=ours, text=True, check=True)


def test_it_files_reports_and_sweeps_with_a_secret_that_only_root_holds(home):
    require("spamc")
    dovecot, host = DovecotStores(home / "dovecot"), Daemon(home / "imap", socket=str(home / "imap/absent.sock"))
    secret, units = home / "imap/feedback-secret", home / "units"
    with Daemon(home / "central", feedback={"secret_file": str(secret)}) as central:
        run_setup(host, "systemd", "--directory", units, "--server", f"http://127.0.0.1:{central.ports['http']}")
        assert secret.stat().st_mode & 0o077 == 0
        assert yaml.safe_load(host.config.read_bytes())["listen"]["spamc"] is None
        assert len(list(units.iterdir())) == 6 and not (units / "spamd-bayes.service").exists()
        analyze("verify", "--recursive-errors=no", *units.iterdir())
        assert values((units / "spamd-bayes-spool.service").read_text(), "PrivateNetwork") == []

        with dovecot:
            dovecot.put("mdbox", "INBOX", [note("kept")], r"\Seen")
            run_setup(host, "dovecot", "--directory", dovecot.config)
        assert observed(central, "mdbox") == {"kept": "ham"}

        with dovecot, dovecot.login("mdbox") as mailboxes, smtplib.LMTP("127.0.0.1", dovecot.lmtp_port, "mx") as lmtp:
            lmtp.sendmail("", ["mdbox@example.org"], (b"X-Spam-Flag: YES\n" + note("caught")).replace(b"\n", b"\r\n"))
            assert (
                len(mailboxes.messages("Junk") + mailboxes.messages("Unwanted") + mailboxes.messages("Pourriel")) == 1
            )
            mailboxes.move_all("INBOX", "Junk")
        assert as_json(host, "spool")["taught"] == 1
        [report] = central.call("/v1/history?kind=report")["entries"]
        assert (report["user"], report["label"], report["subject"]) == ("mdbox", "spam", "kept")
        assert "takes this host's reports" in findings(host, "ok")["daemon"] and findings(host, "fail") == {}
        assert not {"permissions", "dkim"} & findings(host, "warn").keys()  # Those are the daemon's affair.
    assert "Cannot connect" in findings(host, "fail")["daemon"]

    run_setup(host, "dovecot", "--remove")
    run_setup(host, "systemd", "--directory", units, "--remove")
    assert list(units.iterdir()) == [] and not list(dovecot.config.glob("conf.d/*.conf"))
