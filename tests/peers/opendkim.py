"""OpenDKIM and OpenDMARC as verifying milters. Each has a network of its own, so that it can ask no DNS server."""

import base64
import subprocess
from pathlib import Path

import dkim

from tests.daemon_process import wait_until
from tests.peers import require


class Checkers:
    """`milters` is the value for Postfix's smtpd_milters. Signatures by `domains` verify."""

    def __init__(self, home, domains):
        self._home, self._processes = Path(home), []
        self._home.mkdir(parents=True)
        self._key = subprocess.check_output([require("openssl"), "genrsa", "-traditional", "1024"])
        public = subprocess.check_output(["openssl", "rsa", "-pubout", "-outform", "DER"], input=self._key)
        record = f"v=DKIM1; k=rsa; p={base64.b64encode(public).decode()}"
        (self._home / "keys").write_text("".join(f"s._domainkey.{domain} {record}\n" for domain in domains))
        self.milters = f"unix:{home}/opendkim.sock, unix:{home}/opendmarc.sock"

    def signed(self, raw, domain, **options):
        return dkim.sign(raw, b"s", domain.encode(), self._key, **options) + raw

    def __enter__(self):
        self._start("opendkim", "-x", f"Mode v\nTestPublicKeys {self._home}/keys")
        self._start("opendmarc", "-c", "SPFSelfValidate true")
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, name, option, settings):
        config, socket = self._home / f"{name}.conf", self._home / f"{name}.sock"
        config.write_text(f"Socket local:{socket}\nUMask 0\n{settings}\n")
        command = [require("unshare"), "-n", require(name, root=True), "-f", option, config]
        self._processes.append(subprocess.Popen(command))
        wait_until(socket.exists)
