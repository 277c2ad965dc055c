"""Editing the allow and deny lists in a real browser."""

from urllib.parse import quote

from playwright.sync_api import expect

from tests.peers.chromium import sign_in
from tests.protocols.http.console.pages import go

OFFER = b"From: x@offers.example\n\nhello\n"
USER = "<img/src=x/onerror=alert(1)>x"


def test_entries_are_added_found_and_removed_and_scans_follow(page, start_daemon):
    daemon = start_daemon(policy={"deny": ["fixed.example"]})
    daemon.call("/v1/deny/import", "".join(f"bulk{n}.example\n" for n in range(150)).encode())
    sign_in(page, daemon)
    go(page, "Lists")
    view = page.locator("[data-view=lists]")
    rows, entry, add = view.locator("tbody tr"), view.get_by_label("Address or domain"), view.locator("[name=add]")
    expect(rows).to_have_count(100)
    view.get_by_role("button", name="Show more").click()
    expect(rows.last).to_contain_text("In the settings")

    entry.fill("nonsense")
    add.click()
    expect(view.get_by_role("alert")).to_contain_text("is not an address")
    entry.fill("*@Offers.example")
    add.click()
    expect(view.get_by_role("status")).to_have_text("offers.example was added to the deny list for everyone.")
    assert daemon.call("/v1/check", OFFER)["rule"] == "DENIED"

    view.get_by_role("button", name="Remove bulk0.example").dblclick(delay=100)
    expect(view.get_by_text("151 entries")).to_be_visible()
    assert daemon.call("/v1/deny/list")["total"] == 151
    view.get_by_role("button", name="Put back bulk0.example").click()
    expect(view.get_by_text("152 entries")).to_be_visible()

    entry.fill("Bank.example <ship@bank-fake.example>")
    add.click()
    expect(view.get_by_role("status")).to_have_text("ship@bank-fake.example was added to the deny list for everyone.")

    view.get_by_label("Search").fill("x@mail.offers.example")
    expect(rows).to_have_count(1)
    view.get_by_role("button", name="Remove offers.example").click()
    expect(view.get_by_text("0 entries")).to_be_visible()
    assert daemon.call("/v1/check", OFFER)["rule"] == "NOT_READY"

    view.get_by_label("Search").fill("offers")
    view.get_by_label("List").select_option("allow")
    expect(view.get_by_text("cannot tell a forged sender from a real one")).to_be_visible()
    entry.fill("offers.example")
    view.get_by_label("For one user").fill(USER)
    add.click()
    expect(rows).to_contain_text([USER[1:]])
    expect(view.get_by_label("For one user")).to_have_value("")
    assert daemon.call("/v1/allow/list?all=1")["total"] == 1
    assert daemon.call(f"/v1/check?user={quote(USER)}", OFFER)["rule"] == "ALLOWED"
