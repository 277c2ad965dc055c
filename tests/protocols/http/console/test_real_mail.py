"""Mail that came through real Postfix and Dovecot is found, explained and corrected in the console."""

import pytest
from playwright.sync_api import expect

from tests.daemon_process import wait_until
from tests.host.setup_output import Service, apply, steps
from tests.peers import require
from tests.peers.chromium import sign_in
from tests.peers.dovecot import Dovecot
from tests.peers.postfix import Postfix
from tests.protocols.http.console.pages import button, field, go, reasons, rows
from tests.sample_mail import ham, spam, train


@pytest.fixture(scope="module")
def mail_host(shared_home):
    require("spamc")
    dovecot, daemon = Dovecot(shared_home / "dovecot"), Service(shared_home, ["milter"])
    postfix = Postfix(shared_home / "postfix", f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}")
    for step in steps(daemon, "dovecot", "--directory", dovecot.config, "--domain", "example.org"):
        daemon.configure(**step["settings"])
    daemon.configure(policy={"shadow": False})
    with daemon:
        train(daemon)
        apply(daemon, "dovecot", dovecot.config, "--domain", "example.org")
        apply(daemon, "postfix", postfix.config)
        with dovecot, postfix:
            yield daemon, postfix, dovecot


def next_copy(message):
    return message.replace(b"Message-ID: <", b"Message-ID: <next")


def test_good_mail_that_went_to_junk_is_found_explained_and_corrected(page, mail_host):
    daemon, postfix, dovecot = mail_host
    with dovecot.login("sales") as sales:
        postfix.send(spam(4711), ["Sales@example.org"], "billing@example.org")
        wait_until(lambda: sales.messages("Junk"))
        sign_in(page, daemon, "recent")
        field(page, "Search").fill("4711 billing@ sales")
        expect(rows(page)).to_have_count(1)
        rows(page).get_by_role("link").click()
        expect(reasons(page)).to_contain_text("It was spam for sales")
        queue_id = page.locator(".facts div:visible", has_text="Queue id").locator("dd").text_content()
        assert f"{queue_id}: to=<Sales@example.org>" in postfix.log.read_text()
        button(page, "Ham").click()
        expect(reasons(page)).to_contain_text("The administrator taught it as good mail for sales")
        postfix.send(next_copy(spam(4711)), ["sales@example.org"])
        wait_until(lambda: sales.messages("INBOX"))


def test_a_wrong_move_to_junk_is_found_explained_and_undone(page, mail_host):
    daemon, postfix, dovecot = mail_host
    with dovecot.login("office") as office:
        postfix.send(ham(4712), ["office@example.org"])
        wait_until(lambda: office.messages("INBOX"))
        office.move_all("INBOX", "Junk")
        postfix.send(next_copy(ham(4712)), ["office@example.org"])
        wait_until(lambda: len(office.messages("Junk")) == 2)
        sign_in(page, daemon, "recent?q=4712")
        expect(rows(page).last).to_contain_text("Taught as spam for office")
        rows(page).first.get_by_role("link").click()
        expect(reasons(page)).to_contain_text("The user office reported a copy of it as spam")
        go(page, "History")
        field(page, "Search").fill("4712")
        expect(rows(page)).to_have_count(1)
        button(page, "Undo…").click()
        button(page, "Undo 1 lesson").click()
        expect(page.get_by_text("Undid 1 lesson")).to_be_visible()
        postfix.send(next_copy(next_copy(ham(4712))), ["office@example.org"])
        wait_until(lambda: office.messages("INBOX"))


def test_mail_to_several_people_is_shown_and_taught_for_the_one_searched_for(page, mail_host):
    daemon, postfix, dovecot = mail_host
    daemon.call("/v1/learn/spam?user=office", ham(4713))
    with dovecot.login("office") as office, dovecot.login("sales"):
        junk = len(office.messages("Junk"))
        postfix.send(next_copy(ham(4713)), ["sales@example.org", "office@example.org"])
        wait_until(lambda: len(office.messages("Junk")) > junk)
    wait_until(lambda: len(daemon.call("/v1/recent?q=4713")["verdicts"][0]["mailboxes"]) == 2)
    assert daemon.call("/v1/recent?q=4713&user=sales&verdict=spam")["verdicts"] == []
    assert b"for sales" in daemon.cli("find", "4713", "--user", "Sales@example.org").stdout
    sign_in(page, daemon, "recent?q=4713")
    for search, user, verdict in (("office@example.org", "office", "Spam"), ("sal", "sales", "Ham")):
        field(page, "Search").fill(f"4713 {search}")
        expect(rows(page).locator("select")).to_have_value(user)
        expect(rows(page).locator(".badge")).to_have_text(verdict)
