"""What logged-in users send through a real mail server spares the answers."""

import os
import signal

import pytest

from tests.daemon_process import Daemon, wait_until
from tests.peers.postfix import Postfix
from tests.sample_mail import spam, train

SIGNED = "Authentication-Results: mx.example.org; dkim=pass header.d=shop.example\n"


@pytest.fixture(scope="module")
def site(shared_home):
    settings = {
        "users": {"domains": ["example.org"]},
        "policy": {"authserv_ids": ["mx.example.org"]},
        "mail_servers": {"accounts": ["postfix"]},
    }
    with Daemon(shared_home, ["milter"], **settings) as daemon:
        train(daemon)
        # Mail for the other domain lands in the same local Maildir.
        main = f"smtpd_milters = inet:127.0.0.1:{daemon.ports['milter']}\n"
        with Postfix(shared_home / "postfix", main + "virtual_mailbox_domains = example.org shop.example") as postfix:
            yield daemon, postfix


def write(postfix, login, headers="", sender="desk@example.org"):
    raw = f"From: desk@example.org\nSubject: Offer\nMessage-ID: <{login}@example.org>\n{headers}\n" + "Text\n" * 30_000
    postfix.send(raw.encode(), ["buyer@shop.example"], sender, xclient=f"ADDR=192.0.2.1 LOGIN={login}")
    postfix.take()


def answer(postfix, user, headers):
    raw = f"{headers}From: buyer@shop.example\nSubject: Re: Offer\n\n".encode() + spam(1).partition(b"\n\n")[2]
    postfix.send(raw, [f"{user}@example.org"], "buyer@shop.example")
    return postfix.take()[0].partition(b"tests=")[2].split()[0].decode()


def writers(daemon):
    return {each["name"] for each in daemon.call("/v1/users")["users"]}


def test_answers_to_a_logged_in_user_are_spared(site):
    daemon, postfix = site
    write(postfix, "away", "Auto-Submitted: auto-replied\n")
    write(postfix, "bouncer", sender="")
    write(postfix, "Sales")
    assert wait_until(lambda: writers(daemon)) == {"sales"}
    in_reply = "In-Reply-To: <Sales@example.org>\n"
    assert [answer(postfix, "sales", headers) for headers in (in_reply, SIGNED)] == ["REPLY", "CORRESPONDENT"]
    assert [answer(postfix, *case)[:5] for case in (("sales", ""), ("support", in_reply))] == ["LOOKS"] * 2
    assert b"buyer" not in b"".join(file.read_bytes() for file in daemon.state.glob("journal.db*"))


def test_a_list_that_sends_a_message_back_makes_its_id_worthless(site):
    daemon, postfix = site
    write(postfix, "member")
    wait_until(lambda: "member" in writers(daemon))
    answer(postfix, "member", "Message-ID: <member@example.org>\nList-Id: <buyers.shop.example>\n")
    wait_until(lambda: daemon.call("/v1/users?user=member")["users"][0]["sent"] == 3)
    assert answer(postfix, "member", "In-Reply-To: <member@example.org>\n").startswith("LOOKS")


def test_so_it_does_before_the_sweep_has_read_sent(site):
    daemon, postfix = site
    headers = "Message-ID: <early@example.org>\nCc: poster@example.org\n"
    answer(postfix, "poster", f"{headers}List-Id: <buyers.shop.example>\n")
    wait_until(lambda: "poster" in writers(daemon))
    raw = f"From: poster@example.org\nTo: buyer@shop.example\n{headers}\nText\n".encode()
    assert daemon.call(f"/v1/sweep/sent?user=poster&sizes={len(raw)}", raw)[0]["outcome"] == "learned"
    assert answer(postfix, "poster", "In-Reply-To: <early@example.org>\n").startswith("LOOKS")


def test_outgoing_mail_does_not_wait_for_the_store(site):
    daemon, postfix = site
    [learner] = daemon.children("learner")
    os.kill(learner, signal.SIGSTOP)
    try:
        write(postfix, "hurried")
    finally:
        os.kill(learner, signal.SIGCONT)
    wait_until(lambda: "hurried" in writers(daemon))


def test_a_sent_folder_teaches_the_same(site):
    daemon, postfix = site
    raw = b"From: desk@example.org\r\nTo: buyer@shop.example\r\nMessage-ID: <filed@example.org>\r\n\r\nText\r\n"
    outcomes = [daemon.call(f"/v1/sweep/sent?user=filer&sizes={len(raw)}", raw)[0]["outcome"] for _ in range(2)]
    assert outcomes == ["learned", "duplicate"]
    assert answer(postfix, "filer", "References: <filed@example.org>\n") == "REPLY"
