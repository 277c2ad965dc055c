import os
import socket
import threading

from tests.cli.commands import as_json, digest
from tests.daemon_process import Daemon
from tests.sample_mail import train
from tests.store.test_crashes import run_sql


def test_a_private_backup_restores_the_same_model_and_replaces_nothing_unasked(ready, home):
    file, other = home / "lessons", Daemon(home / "other")
    assert as_json(ready, "backup", file)["lessons"] == 60
    assert file.stat().st_mode & 0o777 == 0o600
    assert as_json(other, "restore", file)["lessons"] == 60
    refused = other.cli("restore", file)
    assert (refused.returncode, b"--replace" in refused.stderr) == (os.EX_DATAERR, True)
    (other.state / "imap").mkdir()
    assert other.cli("restore", file, "--replace").returncode == 0
    assert not (other.state / "imap").exists()
    with other:
        assert digest(other) == digest(ready)


def test_a_backup_that_is_cut_off_leaves_the_last_one_alone(ready, home):
    file = home / "kept" / "lessons"
    file.parent.mkdir()
    as_json(ready, "backup", file)
    whole = file.read_bytes()
    with socket.create_server(str(home / "s"), family=socket.AF_UNIX) as dying:

        def send_half():
            with dying.accept()[0] as link:
                link.recv(4096)
                dying.close()
                link.sendall(b"SPAMD/1.1 0 EX_OK\r\n\r\n" + whole[: len(whole) // 2])

        threading.Thread(target=send_half, daemon=True).start()
        run = Daemon(home, socket=str(home / "s")).cli("backup", file)
    assert (run.returncode, b"cut off" in run.stderr) == (os.EX_TEMPFAIL, True)
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], whole)


def test_a_backup_takes_the_place_of_no_folder_and_of_no_file_of_the_store(ready, home):
    daemons_own = ("journal.db", "token", "verdicts.db", "traffic.json", "last-sweep.json")
    for target in (home, home / "absent" / "lessons", *(ready.state / name for name in daemons_own)):
        assert ready.cli("backup", target).returncode == os.EX_CANTCREAT


def test_a_stopped_daemons_store_is_backed_up_and_repaired(ready, home):
    stopped = Daemon(home)
    assert stopped.cli("backup", home / "first").returncode == os.EX_UNAVAILABLE
    as_json(ready, "backup", home / "first")
    as_json(stopped, "restore", home / "first")
    assert as_json(stopped, "backup", home / "second")["lessons"] == 60
    assert (home / "first").read_bytes() == (home / "second").read_bytes()
    victim = ready.call("/v1/history")["entries"][0]
    run_sql(stopped.state / "journal.db", f"UPDATE spamd_tokens SET tokens = x'00' WHERE id = {victim['id']}")
    refused = stopped.cli("backup", home / "second")
    assert (refused.returncode, b"spamd repair" in refused.stderr) == (os.EX_IOERR, True)
    report = stopped.cli("repair").stdout.decode()
    assert all(text in report for text in ("Kept 59 lessons", "Lost 1 lesson", victim["subject"]))
    assert as_json(stopped, "backup", home / "second")["lessons"] == 59
    assert ready.cli("repair").returncode == os.EX_TEMPFAIL


def test_a_running_daemons_backup_names_a_damaged_lesson_and_works_once_that_is_undone(home):
    with Daemon(home) as daemon:
        train(daemon)
        victim = str(daemon.call("/v1/history")["entries"][0]["id"])
        run_sql(daemon.state / "journal.db", f"UPDATE spamd_tokens SET tokens = x'00' WHERE id = {victim}")
        refused = daemon.cli("backup", home / "backup")
        assert (refused.returncode, f"lesson {victim}".encode() in refused.stderr) == (os.EX_IOERR, True)
        daemon.call(f"/v1/undo?ids={victim}", b"")
        assert as_json(daemon, "backup", home / "backup")["lessons"] == 59
