import os
import random
from pathlib import Path

import pytest

from spamd.errors import ConfigError
from spamd.settings import loading
from spamd.settings.building import full_names
from spamd.settings.describing import describe, example
from spamd.settings.schema import Settings

EXAMPLE = Path(__file__).parents[2] / "config" / "spamd.yaml"
CLEAN = "workers: 2\nlisten:\n  spamc: 127.0.0.1:783\npolicy:\n  deny: [example.net]\n"


@pytest.fixture
def load(home):
    def load(text):
        (home / "spamd.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return loading.load(str(home / "spamd.yaml"))

    return load


@pytest.fixture
def defaults(monkeypatch, home):
    monkeypatch.delenv("SPAMD_CONFIG", raising=False)
    monkeypatch.setattr(loading, "SYSTEM_FILE", str(home / "system.yaml"))
    return loading.load(None)


def test_the_example_gives_the_defaults_and_names_every_key(defaults):
    assert loading.load(str(EXAMPLE)) == defaults
    assert [name for name in full_names(Settings) if f"{name.rpartition('.')[2]}:" not in example()] == []


def test_a_login_is_read_as_it_is_written(load):
    text = "policy:\n  recipients:\n    no: &off {enabled: false}\n    0123: {<<: *off}\nusers: {aliases: {on: sales}}"
    settings = load(text)
    assert {name: own.enabled for name, own in settings.policy.recipients.items()} == {"no": False, "0123": False}
    assert settings.users.aliases == {"on": "sales"}


def test_described_settings_load_back_as_they_were(load):
    settings = load(CLEAN + "  subject_tag: '[SPAM] #1'\n  recipients: {a@example.org: {allow: [example.com]}}")
    assert load(describe(settings)) == settings


def test_the_option_comes_before_the_variable_and_that_before_the_system_file(defaults, home, monkeypatch):
    for workers, name in enumerate(["system.yaml", "variable.yaml", "option.yaml"], 1):
        (home / name).write_text(f"workers: {workers}")
    assert loading.load(None).workers == 1
    monkeypatch.setenv("SPAMD_CONFIG", str(home / "variable.yaml"))
    assert loading.load(None).workers == 2
    assert loading.load(str(home / "option.yaml")).workers == 3
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        loading.load(str(home / "absent.yaml"))


@pytest.mark.parametrize("text", ["", "\ufeff", "# nothing\n", "---\n", "listen:\npolicy:\n  allow:\n", "state_dir:"])
def test_empty_files_and_sections_give_the_defaults(load, defaults, text):
    assert load(text) == defaults


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("workers: 2", 'Workers: "2"'),
        CLEAN.replace("127.0.0.1:783", "783"),
    ],
)
def test_a_file_as_people_save_it_equals_a_clean_one(load, text):
    assert load(text) == load(CLEAN)


@pytest.mark.parametrize("word", ["off", "false", "null", "no", "'off'", ""])
def test_a_listener_can_be_switched_off(load, word):
    assert load(f"listen:\n  milter: {word}").listen.milter is None


def test_paths_start_at_the_file_or_at_home(load, home, monkeypatch):
    monkeypatch.setenv("HOME", "/home/postmaster")
    settings = load("state_dir: state\nsocket: ~/s.sock\nlisten: {milter: ./run/milter}")
    assert settings.state_dir == str(home / "state")
    assert settings.socket == "/home/postmaster/s.sock"
    assert settings.listen.milter == str(home / "run/milter")
    assert loading.load(os.path.relpath(home / "spamd.yaml")) == settings


@pytest.mark.parametrize(
    "text",
    [
        "listen: {smtp: 10025}\nrelay: smtp://127.0.0.1:10026",
        "listen: {smtp: '0.0.0.0:25'}\nrelay: SMTP://mx.example.org:25/",
        "listen: {lmtp: /run/spamd/lmtp}\nrelay: lmtp:///run/dovecot/lmtp",
        "listen: {spamc: '[::1]:7831'}\nrelay: lmtp://[::1]:24",
        "store: postgresql://spamd:p%40ss@db1:5432,[::1]:5433/mail?sslmode=require&connect_timeout=3",
        "store: postgres:///mail?host=/run/postgresql",
        "policy: {deny: ['*@a.example', '*.b.example', '@c.example', .example, a+b@d.example, bücher.example]}",
        "policy: {quarantine_score: 5, reject_score: 12.5, allow_networks: [192.0.2.7/24, '2001:db8::/32']}",
        "feedback: {trusted_accounts: [vmail, 5000]}",
    ],
)
def test_sound_settings_are_accepted(load, defaults, text):
    assert load(text) != defaults


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        ("wokers: 2", "wokers", "Did you mean `workers`"),
        ("listen: {miter: 1}", "listen.miter", "Did you mean `milter`"),
        ("subject_tag: x", "subject_tag", "`policy.subject_tag`"),
        ("listen.http: 80", "listen.http", "indented"),
        ("limits: {zzz: 1}", "limits.zzz", "connections, buffered_bytes"),
        ("policy: {recipients: {sales: {alow: []}}}", "policy.recipients.sales.alow", "`allow`"),
        ("workers: 1\nWorkers: 2", "Workers", "lines 1 and 2"),
        ("listen:\n  http: 1\n  http: 2", "listen.http", "Keep one"),
        ("listen:\n\thttp: 1", "line 2", "Indent with spaces"),
        ("listen: off", "listen", "key: value"),
        ("workers: 0", "workers", "at least 1 and at most 64"),
        ("workers: true", "workers", "whole number"),
        ("max_message_bytes: 10MB", "max_message_bytes", "in digits"),
        ("recent_verdicts: maybe", "recent_verdicts", "true or false"),
        ("state_dir: ''", "state_dir", "leave the key out"),
        ("state_dir: $HOME/spamd", "state_dir", "without variables"),
        (f"state_dir: /{'a' * 100}", "socket", "shorter path"),
        (f"listen: {{milter: /{'a' * 107}}}", "listen.milter", "shorter path"),
        ("listen: {smtp: on}", "listen.smtp", "HOST:PORT"),
        *[
            (f"listen: {{http: '{address}'}}", "listen.http", "HOST:PORT")
            for address in ("70000", "0", "localhost", "*:80", "300.1.1.1:80", "http://a:80", "unix:/run/x", "a..b:1")
        ],
        ("listen: {http: 'localhost:7830'}", "listen.http", "address of listen.spamc"),
        ("listen: {http: '0.0.0.0:7831'}", "listen.http", "address of listen.milter"),
        ("socket: /run/s\nlisten: {milter: /run/./s}", "listen.milter", "address of socket"),
        ("listen: {lmtp: 24}", "relay", "needs a next hop"),
        *[
            (f"relay: '{relay}'", "relay", "smtp://HOST:PORT")
            for relay in ("127.0.0.1:25", "smtp://mx", "smtp:///run/x", "http://mx:25", "smtp://mx:25/x", "")
        ],
        ("listen: {smtp: '0.0.0.0:25'}\nrelay: smtp://localhost:25", "relay", "would loop"),
        ("listen: {lmtp: /run/l}\nrelay: lmtp:///run/l", "relay", "would loop"),
        ("store: mysql://db/mail", "store", "postgresql://"),
        ("feedback: {networks: [192.0.2.0/33]}", "feedback.networks", "192.0.2.0/24"),
        ("policy: {allow_networks: [example.org]}", "policy.allow_networks", "192.0.2.0/24"),
        ("policy: {deny: example.org}", "policy.deny", "a list"),
        *[
            (f"policy: {{deny: ['{entry}']}}", "policy.deny", "an address or a domain")
            for entry in ("", "*", "a.example, b.example", "sales@", "x*@a.example", "192.0.2.1", "S <s@a.example>")
        ],
        ("policy: {recipients: {sales: {allow: ['a b']}}}", "policy.recipients.sales.allow", "an address"),
        ("policy: {subject_tag: [SPAM]}", "policy.subject_tag", "in quotes"),
        ("policy: {subject_tag: Müll}", "policy.subject_tag", "ASCII"),
        ('policy: {subject_tag: "a\\nBcc: b"}', "policy.subject_tag", "one line"),
        ("policy: {reject_score: 4.9}", "policy.reject_score", "at least 5"),
        ("policy: {quarantine_score: .nan}", "policy.quarantine_score", "finite"),
        ("limits: {idle_seconds: .inf}", "limits.idle_seconds", "finite"),
        ("policy: {quarantine_score: 20, reject_score: 10}", "policy.quarantine_score", "below reject_score"),
        ("users: {domains: [sales@example.org]}", "users.domains", "a domain"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_remedy(load, home, text, key, remedy):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    assert str(refusal.value).startswith(f"{home}/spamd.yaml: {key}: ")
    assert remedy in str(refusal.value)


def shown(load, text):
    try:
        return describe(load(text))
    except ConfigError as error:
        return str(error)


@pytest.mark.parametrize(
    "line", ["store: {}", "store: '{}", "store:{}", "store:{}: x", "stor: {}", "relay: {}", "store: [{}]", "socket: {}"]
)
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://spamd:hunter2@db/mail",
        "postgresql://spamd:hunter2@hunter2/hunter2@db/mail",
        "postgresql://spamd:hunter2?password=x@db/mail",
        "postgresql://db/mail?sslmode=require&password=hunter2",
        "postgresql://spamd:hunter2@db/mail?sslpassword=hunter2",
        "postgresql://db/mail?pass%77ord=hunter2",
        "host=db password=hunter2",
    ],
)
def test_no_password_is_ever_shown(load, line, url):
    assert "hunter2" not in shown(load, line.format(url))


def test_a_damaged_file_loads_or_is_refused_and_keeps_its_password(load):
    dice, whole = random.Random(1), CLEAN + "store: postgresql://spamd:hunter2@db/mail\n"
    for _ in range(500):
        at = dice.choice([at for at in range(len(whole)) if not whole.index("//") <= at <= whole.index("@")])
        assert "hunter2" not in shown(load, whole[:at] + dice.choice("\n\t\0 :-[]{}&*!|>'\"%@?#") + whole[at:])


def test_a_pasted_no_break_space_is_named_with_its_line(tmp_path):
    path = tmp_path / "spamd.yaml"
    path.write_text("# One\N{NO-BREAK SPACE}worker\nworkers:\N{NO-BREAK SPACE}1\nrecent_days: 7\n", encoding="utf-8")
    with pytest.raises(ConfigError, match="Line 2 has a no-break space"):
        loading.load(str(path))
