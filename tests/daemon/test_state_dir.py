from tests.sample_mail import spam


def test_files_that_were_copied_in_become_private_and_strays_do_no_harm(daemon):
    daemon.stop()
    files = [daemon.state / "token", daemon.state / "journal.db"]
    for file in files:
        file.chmod(0o644)
    (daemon.state / "journal.old").symlink_to("moved-away")
    daemon.start()
    assert daemon.call("/v1/learn/spam", spam(1))["outcome"] == "learned"
    assert daemon.call("/v1/status")["store_bytes"] > 0
    assert {file.stat().st_mode & 0o777 for file in [*files, daemon.state / "journal.db-wal"]} == {0o600}
