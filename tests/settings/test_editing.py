"""`spamd config --set`."""

import subprocess

import pytest

from spamd.errors import ConfigError
from spamd.settings.describing import example
from spamd.settings.editing import change, written_value
from spamd.settings.loading import load
from spamd.settings.schema import RecipientPolicy
from tests.daemon_process import SPAMD

FILES = [
    "",
    "# A note.",
    "\ufeff# A note.\r\nPolicy:\r\n    Shadow: no\r\n    deny: ['*.example']  # Why.\r\n\r\nworkers: 2",
    "policy:\n# A note.\nlisten:\n  milter: off\n  spamc: '127.0.0.1:783'\nrecent_verdicts: no\n",
    '{"policy": {"subject_tag": "[SPAM]"}}',
    "---\nworkers: 2\n...\n",
    example(),
]


@pytest.mark.parametrize("text", FILES, ids=range(len(FILES)))
def test_only_the_named_keys_change(tmp_path, text):
    path = tmp_path / "spamd.yaml"
    path.write_bytes(text.encode())
    path.chmod(0o640)
    expected = load(str(path))
    expected.policy.shadow, expected.users.domains = True, ["a.example"]
    change(str(path), ["policy.shadow=true", 'users.domains=["a.example"]'])
    assert load(str(path)) == expected and written_value(str(path), "policy.shadow") is True
    assert path.read_text().count("#") == text.count("#") and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("bad", ["policy.shadwo=true", "workers=0", "workers", "policy.deny=[a", "workers.x=1"])
def test_a_bad_change_leaves_the_file_alone(tmp_path, bad):
    path = tmp_path / "spamd.yaml"
    path.write_text("workers: 2\n")
    with pytest.raises(ConfigError):
        change(str(path), ["policy.shadow=true", bad])
    assert path.read_text() == "workers: 2\n" and list(tmp_path.iterdir()) == [path]


def test_a_bad_value_can_be_mended(tmp_path):
    path = tmp_path / "spamd.yaml"
    path.write_text("workers: 0  # Why.\npolicy:\n  shadow: maybe\n")
    with pytest.raises(ConfigError, match=r"policy\.shadow: bad value"):
        change(str(path), ["workers=2"])
    change(str(path), ["workers=2", "policy.shadow=true"])
    assert path.read_text() == "workers: 2  # Why.\npolicy:\n  shadow: true\n"


@pytest.mark.parametrize("text", ["policy: deny:[a.example]", "policy:[a", "- a", "a: [b", "a: [{b: 1, b: 2}]", "no"])
def test_no_change_writes_over_what_could_not_be_understood(tmp_path, text):
    path = tmp_path / "spamd.yaml"
    path.write_text(text)
    with pytest.raises(ConfigError, match=r"spamd\.yaml: "):
        change(str(path), ["policy.shadow=true"])
    assert path.read_text() == text


def test_names_may_hold_dots_and_text_needs_no_quotes(tmp_path):
    path = tmp_path / "spamd.yaml"
    recipients = [
        "policy.recipients.example.org.enabled=false",
        "policy.recipients.a.b@example.net={deny: [c.example]}",
    ]
    change(str(path), [*recipients, "users.aliases.info@example.org=sales"])
    settings = load(str(path))
    assert settings.policy.recipients["example.org"].enabled is False
    assert settings.policy.recipients["a.b@example.net"].deny == ["c.example"]
    assert settings.users.aliases == {"info@example.org": "sales"}
    for written, tag in ("[SPAM]", "[SPAM]"), ("***SPAM***", "***SPAM***"), ('"[SPAM] "', "[SPAM] "), ("", ""):
        change(str(path), [f"policy.subject_tag={written}"])
        assert load(str(path)).policy.subject_tag == tag


def test_the_command_makes_a_missing_file_that_the_daemon_can_read(tmp_path):
    path = tmp_path / "etc/spamd.yaml"
    subprocess.run([*SPAMD, "config", "--set", "workers=3", "--config", path], check=True, umask=0o077)
    assert path.read_text() == "workers: 3\n"
    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o755, 0o644]


def test_the_example_leaves_the_trial_to_setup(tmp_path):
    (tmp_path / "spamd.yaml").write_text(example())
    assert written_value(str(tmp_path / "spamd.yaml"), "policy.shadow") is None


@pytest.mark.parametrize("anchor", ["mild", "id001"])  # The second is what Ansible's to_yaml writes.
@pytest.mark.parametrize(("changed", "other"), ["ab", "ba"])
def test_a_recipient_who_shares_an_alias_is_left_alone(tmp_path, anchor, changed, other):
    path = tmp_path / "spamd.yaml"
    path.write_text(f"policy:\n  recipients:\n    a: &{anchor} {{required_score: 7}}\n    b: *{anchor}\n")
    change(str(path), [f"policy.recipients.{changed}.reject_score=8"])
    assert load(str(path)).policy.recipients == {
        changed: RecipientPolicy(required_score=7, reject_score=8),
        other: RecipientPolicy(required_score=7),
    }


@pytest.mark.parametrize(
    ("setting", "written"),
    [
        ("a.deny=[b.example]", "\n      deny:\n      - b.example"),
        ("a.deny=[]", "\n      deny: []"),
        ("a={allow: [b.example]}", "\n      allow:\n      - b.example"),
    ],
)
def test_the_comments_after_a_replaced_block_stay(tmp_path, setting, written):
    path, text = tmp_path / "spamd.yaml", "policy:\n  recipients:\n    a:{}\n  # shadow: true\n\n# Why.\nworkers: 2\n"
    path.write_text(text.format("\n      deny:\n      - a.example  # Goes with its entry."))
    change(str(path), [f"policy.recipients.{setting}"])
    assert path.read_text() == text.format(written)


def test_a_mistyped_change_is_quoted_without_its_password(tmp_path):
    with pytest.raises(ConfigError, match="is not KEY=VALUE") as caught:
        change(str(tmp_path / "spamd.yaml"), ['store="postgresql://spamd:hunter2@db/spamd'])
    assert "hunter2" not in str(caught.value) and "***@db/spamd" in str(caught.value)
