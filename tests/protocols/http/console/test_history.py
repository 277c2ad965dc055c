"""Finding and undoing lessons, and the state that the address keeps."""

from datetime import datetime, timedelta

from playwright.sync_api import expect

from tests.peers.chromium import sign_in
from tests.protocols.http.console.pages import button, explain, field, go, lessons, reasons, rows
from tests.sample_mail import ham


def test_an_undo_removes_the_lessons_that_were_listed_and_no_others(page, site):
    for n in range(7):
        site.call("/v1/learn/spam?user=careless", ham(n))
    sign_in(page, site, "history")
    field(page, "Taught by").select_option("user")
    page.get_by_role("textbox", name="User").fill("careless")
    field(page, "Only the latest").fill("5")
    expect(button(page, "Undo 5 lessons…")).to_be_visible()
    site.call("/v1/learn/ham?user=careless", ham(7))
    button(page, "Undo 5 lessons…").click()
    expect(page.get_by_role("dialog")).to_contain_text("0 ham and 5 spam")
    page.keyboard.press("Enter")  # Cancel has the focus.
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Undo 5 lessons…").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    site.call("/v1/learn/ham?user=careless", ham(8))
    button(page, "Undo 5 lessons").click()
    expect(page.get_by_text("Undid 5 lessons")).to_be_visible()
    assert [entry["subject"][-1] for entry in site.call("/v1/history?user=careless")["entries"]] == list("8710")


def test_lessons_are_recognised_searched_ticked_and_opened(page, site):
    for n in range(4):
        site.call(
            "/v1/learn/ham?user=clerk",
            b"From: Kiln <k@pottery.example>\nSubject: Glaze %d\nMessage-ID: <g%d@x>\n\nHi" % (n, n),
        )
    sign_in(page, site, "history")
    field(page, "Search").fill("POTTERY glaze")
    expect(rows(page)).to_have_count(4)
    expect(rows(page).first).to_contain_text("Glaze 3Kiln <k@pottery.example><g3@x>")
    for name, hours, count in (("Since", 1, 0), ("Since", -1, 4), ("Until", -1, 0), ("Until", 0, 4)):
        field(page, name).fill(f"{datetime.now() + timedelta(hours=hours):%Y-%m-%dT%H:%M}")
        expect(rows(page)).to_have_count(count)
    for n in (0, 2):
        page.get_by_label(f"Tick: Glaze {n}").check()
    button(page, "Undo 2 ticked lessons…").click()
    button(page, "Undo 2 lessons").click()
    expect(rows(page).get_by_role("link")).to_have_text(["Glaze 3", "Glaze 1"])

    go(page, "Glaze 1")
    expect(reasons(page)).to_contain_text("The user clerk reported it as good mail")
    go(page, "Undo it in History")
    expect(rows(page)).to_have_count(1)
    button(page, "Undo…").click()
    button(page, "Undo 1 lesson").click()
    expect(page.get_by_text("Undid 1 lesson")).to_be_visible()
    assert len(lessons(site, "user=clerk")) == 1


def test_reload_and_back_show_the_filters_that_are_applied(page, site):
    site.call("/v1/learn/ham?user=porter", ham(30))
    site.call("/v1/check?user=porter", ham(31))
    site.call("/v1/check", ham(32))
    sign_in(page, site, "recent")
    field(page, "Search").fill("porter")
    expect(rows(page)).to_have_count(1)
    go(page, "History")
    field(page, "Taught by").select_option("user")
    page.get_by_role("textbox", name="User").fill("porter")
    expect(rows(page)).to_have_count(1)
    field(page, "Label").select_option("spam")
    expect(page.get_by_text("No lessons match")).to_be_visible()
    page.go_back()
    for _ in range(2):
        expect(rows(page)).to_have_count(1)
        expect(page.get_by_role("textbox", name="User")).to_have_value("porter")
        expect(field(page, "Label")).to_have_value("")
        page.reload()

    button(page, "Undo…").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    while "#history" in page.url:
        page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(field(page, "Search")).to_have_value("porter")
    expect(rows(page)).to_have_count(1)
    go(page, "Recent")
    expect(field(page, "Search")).to_have_value("")
    expect(rows(page)).to_have_count(2)
    field(page, "Since").press_sequentially("0102")
    field(page, "Search").fill("porter")
    expect(page.get_by_text("Since: write a date")).to_be_visible()
    expect(rows(page)).to_have_count(0)


def test_a_date_means_its_whole_day_and_the_undo_says_what_it_covers(page, site):
    site.call("/v1/learn/ham?user=dater", ham(40))
    sign_in(page, site, "history?who=user&user=dater")
    for day, count in (("Yesterday", 0), ("Today", 1)):
        button(page, day).click()
        expect(rows(page)).to_have_count(count)
    today = f"{datetime.now():%Y-%m-%d}"
    button(page, "Undo 1 lesson…").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Taught byOne userUserdaterSince{today}Until{today}")
    page.keyboard.press("Escape")
    field(page, "Until").fill("2025-02-30")
    expect(page.get_by_text("Until: write a date")).to_be_visible()
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)


def test_ticks_and_the_place_survive_show_more_and_a_look_at_a_lesson(page, site):
    sign_in(page, site, "history?who=site")
    for n in (0, 1, 49):
        rows(page).nth(n).get_by_role("checkbox").check()
    button(page, "Show more").click()
    link = rows(page).nth(55).get_by_role("link")
    link.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    link.click()
    expect(reasons(page)).to_be_visible()
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == top > 0
    expect(rows(page).locator(":checked")).to_have_count(3)
    expect(button(page, "Undo 3 ticked lessons…")).to_be_visible()


def test_explain_follows_an_undo(page, site):
    site.call("/v1/learn/spam?user=fickle", ham(41))
    sign_in(page, site, "explain?user=fickle")
    explain(page, ham(41).decode())
    expect(page.locator(".summary .badge")).to_have_text("Spam")
    go(page, "History")
    site.call("/v1/undo?user=fickle", b"")
    page.go_back()
    expect(page.locator(".summary .badge")).to_have_text("Ham")
