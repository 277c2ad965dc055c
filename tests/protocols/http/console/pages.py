"""What the console's tests do on a page."""

from playwright.sync_api import expect

expect.set_options(timeout=30_000)  # Only stops a broken test from hanging.


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.locator("[data-view]:visible").get_by_label(label).first


def rows(page):
    return page.locator("table.list tbody tr:visible")


def reasons(page):
    return page.locator(".reasons:visible")


def go(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def explain(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    button(page, "Explain").click()
    expect(page.locator(".passages")).to_be_visible()


def choose_file(page, content):
    page.locator("[type=file]").set_input_files({"name": "a.eml", "mimeType": "message/rfc822", "buffer": content})


def lessons(daemon, query):
    return [(entry["user"], entry["label"]) for entry in daemon.call(f"/v1/history?{query}")["entries"]]
