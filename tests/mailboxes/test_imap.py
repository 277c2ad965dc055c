import base64
import hmac
import imaplib
import itertools
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from spamd.errors import BadInput, NotAllowed, TryLater
from spamd.mailboxes import imap
from spamd.mailboxes.imap import AccessToken, ImapFolder, ImapUrl
from tests.cli.commands import spamd
from tests.daemon_process import free_port
from tests.peers import require

PASSWORD = "sésame"
SIGNING_KEY = b"a key for the tokens of these tests"
CONFIG = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
protocols = imap
listen = 127.0.0.1
auth_failure_delay = 0
mail_fsync = never
mail_uid = nobody
mail_gid = nogroup
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
BY_VERSION = {
    "2.3": {
        "mail": "mail_location = maildir:~/Maildir\nuserdb {\ndriver = static\nargs = home=HOME/mail/%u\n}",
        "tls": "ssl_cert = <HOME/cert\nssl_key = <HOME/key",
        "passwords": f"passdb {{\ndriver = static\nargs = password={PASSWORD}\n}}",
        "tokens": "passdb {\ndriver = oauth2\nargs = HOME/oauth2\n}",
    },
    "2.4": {
        "mail": "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n"
        "mail_driver = maildir\nmail_path = ~/Maildir\nuserdb static {\nfields {\nhome = HOME/mail/%{user}\n}\n}",
        "tls": "ssl_server_cert_file = HOME/cert\nssl_server_key_file = HOME/key",
        "passwords": f"passdb static {{\npassword = {PASSWORD}\n}}",
        "tokens": "oauth2 {\nintrospection_mode = local\nusername_attribute = sub\n"
        "oauth2_local_validation {\ndict fs {\nfs posix {\nprefix = HOME/keys/\n}\n}\n}\n}",
    },
}
user_numbers = itertools.count()


def write_token_keys(home):
    """Dovecot checks each token's signature itself, with a key from a file."""
    (home / "keys/default/HS256").mkdir(parents=True)
    (home / "keys/default/HS256/default").write_bytes(base64.b64encode(SIGNING_KEY))
    keys = f"local_validation_key_dict = fs:posix:prefix={home}/keys/"
    (home / "oauth2").write_text(f"introspection_mode = local\nusername_attribute = sub\n{keys}\n")


def token_of(user, seconds_left):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {"sub": user, "iat": int(time.time()) - 999, "exp": int(time.time()) + seconds_left, "pad": "x" * 2000}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256", "typ": "JWT"}, claims))
    return (signed + b"." + encoded(hmac.digest(SIGNING_KEY, signed, "sha256"))).decode()


def run_dovecot(with_tls, oauth2=""):
    dovecot, openssl = require("dovecot", root=True), require("openssl")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o755)
        (home / "mail").mkdir()
        (home / "mail").chmod(0o777)
        certify = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert "
            "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run([openssl, *certify.split()], cwd=home, check=True, capture_output=True)
        server = SimpleNamespace(port=free_port(), tls_port=free_port() if with_tls else 0, ca_file=f"{home}/cert")
        own = BY_VERSION[subprocess.check_output([dovecot, "--version"], text=True)[:3]]
        logins = f"auth_mechanisms = {oauth2}\n{own['tokens']}" if oauth2 else own["passwords"]
        settings = "\n".join([own["mail"], own["tls"] if with_tls else "ssl = no", logins]).replace("HOME", name)
        (home / "conf").write_text(settings + CONFIG.format(home=home, **vars(server)))
        write_token_keys(home)
        with subprocess.Popen([dovecot, "-F", "-c", home / "conf"], process_group=0) as process:
            try:
                while process.poll() is None:
                    with socket.socket() as probe:
                        if probe.connect_ex(("127.0.0.1", server.port)) == 0:
                            break
                    time.sleep(0.05)
                yield server
            finally:
                os.killpg(process.pid, signal.SIGKILL)  # An orderly stop takes a second.


@pytest.fixture(scope="module")
def dovecot():
    yield from run_dovecot(with_tls=True)


@pytest.fixture
def dovecot_without_tls():
    yield from run_dovecot(with_tls=False)


@pytest.fixture
def account(dovecot, tmp_path):
    user = f"sales{next(user_numbers)}@example.org"
    with imaplib.IMAP4("127.0.0.1", dovecot.port) as client:
        client.authenticate("PLAIN", lambda _: f"\0{user}\0{PASSWORD}".encode())

        def deliver(*numbers, folder="INBOX"):
            for number in numbers:
                assert client.append(folder, None, None, message(number))[0] == "OK"

        def open_folder(folder="INBOX", scheme="imaps", password=PASSWORD, ca_file=dovecot.ca_file):
            port = dovecot.tls_port if scheme == "imaps" else dovecot.port
            return open_url(f"{scheme}://{user}@127.0.0.1:{port}/{folder}", password, tmp_path / "mark", ca_file)

        yield SimpleNamespace(client=client, deliver=deliver, open=open_folder)


def open_url(url, *arguments):
    return ImapFolder(ImapUrl.parse(url), *arguments)


def message(number):
    return b"Subject: %d\r\n\r\nhi\r\n" % number


def fetch(folder, max_bytes=1000, advance=True):
    with folder:
        found = [item.raw for item in folder.messages(max_bytes)]
        if advance:
            folder.advance()
    return found


def test_a_second_run_fetches_only_new_mail(account, monkeypatch):
    for limit in "_BATCH_MESSAGES", "_MOST_FETCHED", "MOST_SEARCHED":
        monkeypatch.setattr(imap, limit, 2)
    assert fetch(account.open()) == []
    account.deliver(1, 2, 3)
    assert fetch(account.open()) == [message(1), message(2), message(3)]
    assert fetch(account.open()) == []
    account.deliver(4)
    assert fetch(account.open()) == [message(4)]


def test_an_interrupted_run_resumes_after_what_was_acknowledged(account):
    account.deliver(1, 2, 3)
    with account.open() as folder:
        assert folder.total_bytes() == 3 * len(message(1))
        messages = folder.messages(1000)
        next(messages)
        folder.advance()
        next(messages)
    assert fetch(account.open()) == [message(2), message(3)]


def test_reading_leaves_mail_unseen(account):
    account.deliver(1)
    fetch(account.open(scheme="imap"))
    assert account.client.status("INBOX", "(UNSEEN)")[1] == [b"INBOX (UNSEEN 1)"]


def test_a_recreated_folder_with_a_foreign_name_is_read_from_its_start(account):
    for number in (1, 2):
        account.client.delete('"Entw&APw-rfe &- Co"')
        account.client.create('"Entw&APw-rfe &- Co"')
        account.deliver(number, folder='"Entw&APw-rfe &- Co"')
        assert fetch(account.open("Entwürfe & Co")) == [message(number)]


def test_a_damaged_bookmark_starts_again(account, tmp_path):
    account.deliver(1)
    (tmp_path / "mark").write_text("[1")
    assert fetch(account.open()) == [message(1)]


def test_an_oversized_message_is_reported_and_the_run_goes_on(account):
    account.deliver(1000, 1)
    assert fetch(account.open(), len(message(1))) == [None, message(1)]


def test_starttls_is_required_and_verified_away_from_loopback(account, dovecot_without_tls, monkeypatch):
    monkeypatch.setattr(imap, "is_loopback", lambda _: False)
    assert fetch(account.open(scheme="imap")) == []
    with pytest.raises(NotAllowed, match="certificate"):
        account.open(scheme="imap", ca_file=None)
    with pytest.raises(NotAllowed, match="no STARTTLS"):
        open_url(f"imap://sales@127.0.0.1:{dovecot_without_tls.port}/", PASSWORD, None)


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        ({"ca_file": None}, NotAllowed, "certificate"),
        ({"ca_file": "absent.pem"}, BadInput, "absent.pem"),
        ({"password": "wrong"}, NotAllowed, "login refused"),
        ({"folder": "Absent"}, BadInput, "Absent"),
    ],
)
def test_each_mistake_is_named(account, mistake, error, cause):
    with pytest.raises(error, match=cause):
        account.open(**mistake)


def test_a_server_that_is_down_is_a_temporary_failure():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(TryLater):
            open_url(f"imap://sales@127.0.0.1:{unheard.getsockname()[1]}/", PASSWORD, None)


def test_a_url_names_user_host_and_folder():
    assert ImapUrl.parse("imaps://a%40example.org@example.org") == (True, "a@example.org", "example.org", 993, "INBOX")
    assert ImapUrl.parse("imap://a@[::1]:1143/#b/c%20d") == (False, "a", "::1", 1143, "#b/c d")


@pytest.mark.parametrize("url", ["imaps://example.org/a", "imaps://a:secret@example.org/", "imaps://a@example.org:x/"])
def test_a_bad_url_is_refused_without_showing_a_password(url):
    with pytest.raises(BadInput) as refusal:
        ImapUrl.parse(url)
    assert "secret" not in str(refusal.value)


def test_deleted_mail_is_passed_over(account):
    account.deliver(1)
    account.client.append("INBOX", r"(\Seen \Deleted)", None, message(2))
    assert fetch(account.open()) == [message(1)]


@pytest.fixture(params=["xoauth2", "oauthbearer"])
def dovecot_with_tokens(request):
    yield from run_dovecot(with_tls=True, oauth2=request.param)


def test_learn_logs_in_with_an_oauth2_token(dovecot_with_tokens, tmp_path):
    def learn(token):
        (tmp_path / "token").write_text(f"\ufeffBearer {token} \r\n")
        url = f"imaps://sales@example.org@127.0.0.1:{dovecot_with_tokens.tls_port}/INBOX"
        options = "--token-file", tmp_path / "token", "--ca-file", dovecot_with_tokens.ca_file
        return spamd("learn", "ham", url, *options, "--dry-run", "--all")

    assert learn(token_of("sales@example.org", 600)).stdout == b"0 readable, 0 unreadable\n"
    for token in token_of("sales@example.org", -600), token_of("office@example.org", 600):
        refused = learn(token)
        assert (refused.returncode, b"expired" in refused.stderr) == (os.EX_NOPERM, True)
        assert token.encode() not in refused.stderr


def test_a_token_is_not_sent_to_a_server_that_takes_only_passwords(account):
    with pytest.raises(NotAllowed, match="takes no OAuth2 token"):
        account.open(password=AccessToken("abc"))
