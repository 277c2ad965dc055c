"""The Ham and Spam buttons teach the message that is shown, for the user that is shown."""

import gzip
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.peers.chromium import sign_in
from tests.protocols.http.console.pages import button, choose_file, explain, field, go, lessons, reasons, rows
from tests.sample_mail import GTUBE, ham, mbox, spam

EIGHT_BIT = "Subject: Menu\nContent-Type: text/plain; charset={}\nContent-Transfer-Encoding: 8bit\n\n{}\n"


def whom(scope):
    return scope.locator(".teach select:visible")


def test_a_dropped_file_is_explained_and_taught_byte_for_byte(page, site):
    message = b"Subject: Menu\nContent-Type: text/plain; charset=latin-1\n\nLunch at the caf\xe9 near the station.\n"
    sign_in(page, site)
    dropped = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "menu.eml"));
            return transfer;
        }""",
        list(message),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.locator(".passages")).to_contain_text(re.compile("caf[eé] near"))
    button(page, "Ham").click()
    expect(page.get_by_text("Learned as ham for the site")).to_be_visible()
    assert site.call("/v1/learn/ham", message)["outcome"] == "duplicate"


def test_a_lesson_that_stays_personal_says_so(page, site):
    sign_in(page, site, "explain?user=loner")
    explain(page, ham(4321).decode())
    button(page, "Spam").click()
    expect(page.locator(".outcome")).to_contain_text("Learned as spam for loner alone")
    assert site.call("/v1/undo?user=loner", b"")["total"] == 1


@pytest.mark.parametrize(
    ("charset", "text"), [("ISO-8859-1", "Déjeuner au café"), ("Shift_JIS", "会議は木曜日です"), ("utf-8", "Café 会議")]
)
def test_pasted_mail_is_taught_as_the_message_that_it_was_copied_from(page, site, charset, text):
    sign_in(page, site, "explain")
    explain(page, source := EIGHT_BIT.format(charset, text))
    button(page, "Ham").click()
    expect(page.get_by_text("Learned as ham for the site")).to_be_visible()
    assert site.call("/v1/learn/ham", source.encode(charset))["outcome"] == "duplicate"


def test_what_is_not_one_message_gets_no_verdict(page, site):
    sign_in(page, site, "explain")
    for pasted, complaint in (
        (" \n\t", "That is empty"),
        (EIGHT_BIT.format("latin-1", "caf\ufffd"), "copying has changed"),
    ):
        page.get_by_label("Message", exact=True).fill(pasted)
        button(page, "Explain").click()
        expect(page.get_by_text(complaint)).to_be_visible()
    for content, complaint in (
        (mbox([ham(1), spam(1)]), "a mailbox of several messages"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "That is not mail"),
        (b"x" * 100_001, "The message is larger than max_message_bytes"),
        (b"", "That is empty"),
    ):
        choose_file(page, content)
        expect(page.get_by_text(complaint)).to_be_visible()
        expect(button(page, "Spam")).to_have_count(0)
    choose_file(page, gzip.compress(mbox([spam(4321)])))
    expect(page.locator(".summary .subject")).to_contain_text("4321")


def test_a_message_pasted_over_another_takes_the_buttons_with_it(page, site):
    sign_in(page, site, "explain")
    explain(page, ham(501).decode())
    page.get_by_label("Message", exact=True).fill(spam(502).decode())
    expect(button(page, "Spam")).to_have_count(0)
    button(page, "Explain").click()
    button(page, "Spam").click()
    expect(page.get_by_text("Learned as spam")).to_be_visible()
    assert (lessons(site, "search=501&label=spam"), lessons(site, "search=502&last=1")) == ([], [("", "spam")])


def test_explaining_as_a_user_teaches_that_user_and_shows_the_new_verdict(page, site):
    site.call("/v1/learn/spam?user=gardener", ham(600))
    sign_in(page, site, "explain?user=gardener")
    explain(page, ham(600).decode())
    expect(whom(page)).to_have_value("gardener")
    whom(page).select_option("")
    button(page, "Ham").click()
    expect(page.get_by_text("But the next copy for gardener is still spam")).to_be_visible()
    expect(reasons(page)).to_contain_text("The administrator taught it as good mail")
    expect(whom(page)).to_have_value("")
    whom(page).select_option("gardener")
    button(page, "Ham").click()
    expect(page.locator(".summary .badge")).to_have_text("Ham")
    expect(page.locator(".outcome")).to_have_text("Relabelled as ham for gardener")
    expect(button(page, "Ham")).to_be_focused()


def test_an_open_explanation_notices_that_its_lesson_was_undone_elsewhere(page_with_own_clock, site):
    page = page_with_own_clock
    sign_in(page, site, "explain?user=glazier")
    explain(page, ham(650).decode())
    button(page, "Spam").click()
    expect(page.locator(".summary .badge")).to_have_text("Spam")
    site.call("/v1/undo?user=glazier", b"")
    page.clock.fast_forward(10_000)
    expect(page.locator(".summary .badge")).to_have_text("Ham")
    expect(page.locator(".outcome")).to_be_empty()


def test_a_row_teaches_its_one_user_and_remembers_that_it_was_taught(page, site):
    site.call("/v1/learn/spam?user=florist", ham(700))
    site.call("/v1/check?user=Florist", ham(700))
    sign_in(page, site, "recent?q=florist")
    expect(whom(page)).to_have_value("florist")
    expect(rows(page)).to_contain_text("Taught as spam for florist")
    whom(page).select_option("")
    button(page, "Ham").click()
    expect(rows(page)).to_contain_text("Learned as ham for the site. But the next copy for florist is still spam")
    button(page, "Refresh").click()
    expect(rows(page)).to_contain_text("Taught as ham for the site")
    expect(whom(page)).to_have_value("")
    page.reload()
    button(page, "Ham").click()
    expect(page.locator(".outcome")).to_have_text("Relabelled as ham for florist")


def test_a_run_of_unsure_mail_is_labelled_with_single_keys(page, start_daemon):
    daemon = start_daemon()  # Untrained, so that it is unsure of everything but the test string.
    for message in (*map(ham, range(50)), spam(1), ham(51), spam(2), GTUBE):
        daemon.call("/v1/check?user=sales", message)
    sign_in(page, daemon, "recent")
    field(page, "Search").press_sequentially("sales")  # Typing an s or an h in a field teaches nothing.
    field(page, "Verdict").select_option("unsure")
    expect(rows(page).first).not_to_contain_text("Filter test")
    page.get_by_role("heading", name="Recent verdicts").click()
    for key in ("j", "j", "k", "Control+h", "s", "h", "s"):
        page.keyboard.press(key)
    expect(page.locator(".outcome", has_text="Learned")).to_have_count(3)
    taught = {entry["subject"][-2:]: entry["label"] for entry in daemon.call("/v1/history?user=sales")["entries"]}
    assert taught == {" 2": "spam", "51": "ham", " 1": "spam"}
    button(page, "Show more").click()
    expect(rows(page).nth(50).get_by_role("link")).to_be_focused()
    page.keyboard.press("Enter")
    expect(reasons(page)).to_contain_text("too few lessons")
    button(page, "Spam").click()
    expect(page.get_by_text("Learned as spam").locator("visible=true")).to_be_visible()
    page.go_back()
    expect(rows(page).nth(50).get_by_role("button", pressed=True)).to_have_text("Spam")

    [worker] = daemon.children("worker")
    os.kill(worker, signal.SIGSTOP)
    for key in "hks":  # A slip is corrected before spamd has answered.
        page.keyboard.press(key)
    os.kill(worker, signal.SIGCONT)
    expect(rows(page).nth(50)).to_contain_text("Relabelled as spam")
    assert lessons(daemon, "last=2") == [("sales", "spam"), ("sales", "ham")]


def test_a_disagreement_is_settled_in_compare(page, site):
    sign_in(page, site, "compare")
    expect(page.get_by_text("No mail in this period carries a verdict")).to_be_visible()
    site.call("/v1/check?user=sales", b"X-Bogosity: Ham\n" + spam(800))
    button(page, "Yesterday").click()
    expect(page.get_by_text("No mail was scanned in this period")).to_be_visible()
    button(page, "Today").click()
    expect(page.get_by_text("It is too early to say")).to_be_visible()
    go(page, "Label a random sample")
    expect(page.get_by_text("Label every row")).to_be_visible()
    expect(page.locator(".verdicts:visible th")).to_contain_text(["spamd", "Bogofilter", "Turned out"])
    button(page, "Spam").click()
    expect(page.get_by_text("spamd did better")).to_be_visible()
    expect(page.get_by_text("would have caught 1 more spam message")).to_be_visible()
    expect(rows(page).locator("strong")).to_have_text("Spam")


def test_a_paste_of_megabytes_stays_out_of_the_fields(page, site):
    paste = """(field, lines) => {
        const clipboardData = new DataTransfer();
        clipboardData.setData("text", "Subject: Long\\n\\n" + "some words\\n".repeat(lines));
        return field.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
    }"""
    sign_in(page, site, "explain")
    assert not page.get_by_label("Message", exact=True).evaluate(paste, 1_000_000)
    expect(page.get_by_text("larger than max_message_bytes")).to_be_visible()
    go(page, "Lists")
    assert not field(page, "Address or domain").evaluate(paste, 10_000)
    expect(page.get_by_text("too much to paste")).to_be_visible()
