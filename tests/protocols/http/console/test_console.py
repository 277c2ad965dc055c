"""The console as an administrator uses it, in headless Chromium."""

import base64
import json
import os
import signal
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.daemon_process import wait_until
from tests.peers.chromium import console_url, sign_in
from tests.protocols.http.console.pages import button, explain, go, rows
from tests.sample_mail import ham, spam, train

MIXED = b"Subject: Agenda\n\nThe minutes from Tuesday are in the shared folder. Cheap pills, no prescription!\n"
MARKUP = "<img src=x onerror=alert(1)>\"'</td><script>alert(2)</script>"


def test_only_the_token_signs_in_and_signing_out_forgets_it(page, site):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(console_url(site))
    for wrong in ("guess", "пароль"):
        page.get_by_label("Token").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_text("That is not the token.")).to_be_visible()
    sign_in(page, site)
    page.reload()
    expect(page.get_by_text("The model is ready")).to_be_visible()
    assert page.context.cookies() == []
    assert all(url.startswith(console_url(site)) and site.token not in url for url in requested)
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_each_view_that_searches_has_the_shared_fields_once_and_keeps_its_own_values(page, site):
    sign_in(page, site)
    for day, view in enumerate(("Recent", "History", "Compare"), 1):
        go(page, view)
        since = page.locator("[data-view]:visible").get_by_label("Since")
        expect(page.locator(f"[data-view={view.lower()}]")).to_be_visible()
        expect(since).to_have_value("")
        since.fill(f"2025-01-0{day}T09:00")
        page.wait_for_url(f"**#{view.lower()}?since=2025-01-0{day}T09%3A00")


def test_overview_shows_traffic_scores_thresholds_and_corrections(page, start_daemon):
    daemon = start_daemon(policy={"reject_score": 50, "shadow": True})
    sign_in(page, daemon)
    expect(page.get_by_text("spamd only watches")).to_be_visible()
    expect(page.get_by_text("needs 20 more ham and 20 more spam")).to_be_visible()
    expect(page.get_by_text("No mail was scanned in this period.")).to_be_visible()
    for view, words in (("Recent", "No mail yet"), ("History", "No lessons yet")):
        go(page, view)
        expect(page.get_by_text(words)).to_be_visible()

    train(daemon, 20)
    for message in (ham(1), ham(2), spam(1)):
        daemon.call("/v1/check", message)
    daemon.call("/v1/learn/ham", spam(1))
    wait_until(lambda: sum(daemon.call("/v1/status")["timeline"]["week"]["counts"]["lost_ham"]))
    go(page, "Overview")
    page.get_by_label("Week", exact=True).check()
    expect(page.get_by_text("in the last week")).to_be_visible()
    for chart in ("Traffic: Ham 2, Unsure 0, Spam 1", "Scores: Ham 2, Unsure 0, Spam 1", "Corrections: Lost ham 1"):
        expect(page.get_by_role("img", name=chart)).to_be_visible()
    expect(page.locator(".tiles .figure")).to_have_text(["3", "2", "0", "1", "1", "0"])
    expect(page.locator(".mark")).to_have_text(["reject ≥ 50", "spam ≥ 5", "unsure ≥ 0"])
    first_spam_band = page.locator(".column[title^='5 to 9.9']").bounding_box()
    assert page.locator(".mark").nth(1).bounding_box()["x"] == pytest.approx(first_spam_band["x"], abs=1)


def test_scores_follow_the_chosen_span(page, daemon):
    daemon.call("/v1/check", ham(1))
    daemon.stop()
    spans = json.loads((saved := daemon.state / "traffic.json").read_text())
    for span in spans.values():
        span[0] -= 3 * 86400
    saved.write_text(json.dumps(spans))
    sign_in(page, daemon.start(), "overview?period=week")
    expect(page.get_by_role("img", name="Scores: Ham 0, Unsure 1, Spam 0")).to_be_visible()
    page.get_by_label("Day", exact=True).check()
    expect(page.get_by_text("There are no scores in this period.")).to_be_visible()


def test_the_console_says_when_recents_are_off_spamd_is_down_or_the_token_has_changed(page, start_daemon):
    daemon = start_daemon(recent_verdicts=False)
    daemon.call("/v1/check", ham(1))
    sign_in(page, daemon, "recent")
    expect(page.get_by_text("Recent verdicts are switched off")).to_be_visible()
    daemon.stop()
    button(page, "Refresh").click()
    expect(page.get_by_text("spamd does not answer")).to_be_visible()
    (daemon.state / "token").unlink()
    daemon.start()
    button(page, "Refresh").click()
    expect(page.get_by_text("The token has changed")).to_be_visible()


@pytest.mark.parametrize("mishap", ["stops", "hangs"])
def test_the_overview_notices_a_lost_daemon_while_its_figures_are_open(page_with_own_clock, daemon, mishap):
    page = page_with_own_clock
    daemon.call("/v1/check", ham(1))
    sign_in(page, daemon)
    page.locator("summary").first.click()
    page.locator(".advice code").first.select_text()
    daemon.call("/v1/check", ham(2))
    page.clock.fast_forward(10_000)
    expect(page.locator(".tiles .figure").first).to_have_text("2")
    assert page.evaluate("`${getSelection()}`") == "spamd sweep"
    expect(page.locator("details[open]")).to_have_count(1)
    [worker] = daemon.children("worker")
    if mishap == "stops":
        daemon.stop()
    else:
        os.kill(worker, signal.SIGSTOP)
    with page.expect_request("**/v1/status*"):
        page.clock.fast_forward(10_000)
    page.clock.fast_forward(9_000)
    expect(page.get_by_role("alert").locator("visible=true").first).to_contain_text("answer")
    expect(page.locator(".advice")).to_have_count(0)
    if mishap == "hangs":
        expect(page.get_by_text("It may be hung")).to_be_visible()
        os.kill(worker, signal.SIGCONT)


def test_recent_notices_an_outage_and_recovers(page_with_own_clock, daemon):
    page = page_with_own_clock
    daemon.call("/v1/check", ham(1))
    sign_in(page, daemon, "recent")
    expect(rows(page)).to_have_count(1)
    daemon.stop()
    page.clock.fast_forward(10_000)
    expect(page.get_by_text("spamd does not answer")).to_be_visible()
    button(page, "Refresh").click()
    expect(rows(page)).to_have_count(0)
    daemon.start()
    page.clock.fast_forward(10_000)
    expect(rows(page)).to_have_count(1)
    expect(page.get_by_text("spamd does not answer")).to_have_count(0)


def test_fifteen_rows_fit_a_screen_and_no_name_hides_the_address(page, site):
    for n in range(15):
        site.call("/v1/check?user=dense", b"From: %b<ship@bank-fake.example>\nSubject: %d\n\nHi" % (b"Bank " * 300, n))
    page.set_viewport_size({"width": 1280, "height": 800})
    sign_in(page, site, "recent?user=dense")
    expect(rows(page).nth(14).get_by_text("<ship@bank-fake.example>")).to_be_in_viewport(ratio=1)


def test_a_pasted_message_is_shaded_by_more_than_colour(page, site):
    sign_in(page, site, "explain")
    explain(page, MIXED.decode())
    spammy = page.locator(".passages mark.spammy", has_text="prescription")
    hammy = page.locator(".passages mark.hammy", has_text="shared")
    expect(spammy).to_have_css("text-decoration-style", "wavy")
    expect(hammy).to_have_css("text-decoration-style", "dotted")
    expect(page.locator(".summary")).to_contain_text(f"{abs(site.call('/v1/explain', MIXED)['score']):.1f} points")


def test_hostile_mail_and_names_stay_text_and_fit_a_phone(page, site):
    words = f"{MARKUP} \u202efdp.exe {'W' * 150}"
    encoded = base64.b64encode(words.encode()).decode()
    message = f"From: =?utf-8?b?{encoded}?= <a@example.org>\nSubject: =?utf-8?b?{encoded}?=\n\n{words}\n".encode()
    site.call(f"/v1/check?user={quote(words)}", message)
    site.call(f"/v1/learn/spam?user={quote(MARKUP + 'w' * 150)}", message)
    page.set_viewport_size({"width": 320, "height": 700})

    def check(shown):
        expect(shown).to_contain_text("img src=x onerror=alert(1)>")
        assert page.locator("main :is(img, script), dialog :is(img, script)").count() == 0
        assert "\u202e" not in page.locator("body").text_content()
        assert page.evaluate("document.documentElement.scrollWidth") == 320

    sign_in(page, site, "recent")
    check(rows(page).first.locator(".subject"))
    expect(rows(page).first.locator("option").first).to_contain_text("‹U+202E›fdp.exe")
    rows(page).first.get_by_role("link").click()
    check(page.locator(".reasons:visible"))
    go(page, "Explain")
    explain(page, message.decode())
    check(page.locator(".passages"))
    go(page, "History")
    check(rows(page).first)
    button(rows(page).first, "Undo…").click()
    check(page.get_by_role("dialog"))
    page.keyboard.press("Escape")
    go(page, "Overview")
    expect(page.get_by_role("img", name="Scores")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_page_follows_the_light_or_dark_preference(page, site):
    page.goto(console_url(site))
    for scheme, background in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(19, 22, 27)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)


def test_the_policy_forbids_markup_from_strings_inline_code_and_framing(page, site):
    headers = page.goto(console_url(site)).headers
    policy = dict(directive.split(" ", 1) for directive in headers["content-security-policy"].split("; "))
    assert {policy[name] for name in ("default-src", "frame-ancestors", "form-action", "base-uri")} == {"'none'"}
    assert {policy[name] for name in ("script-src", "style-src", "connect-src", "img-src")} == {"'self'"}
    assert not any(name.startswith(("access-control", "set-cookie")) for name in headers)
    refusal = page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }")
    assert "TrustedHTML" in refusal


def test_another_site_can_neither_frame_the_console_nor_act_through_the_browser(page, site, start_daemon):
    other = start_daemon()  # Any page on another port is another origin; this one has no policy of its own.
    sign_in(page, site)
    digest = site.call("/v1/status")["digest"]
    page.goto(f"{console_url(other)}metrics")
    undo = f"{console_url(site)}v1/undo?last=5"
    with page.expect_response(undo) as reply:
        page.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(String)", undo
        )
    assert reply.value.status == 401
    assert site.call("/v1/status")["digest"] == digest
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.evaluate(
            "src => document.body.append(Object.assign(document.createElement('iframe'), {src}))", console_url(site)
        )


@pytest.mark.parametrize("path", ["/console/", "/console/../console.py", "/console/%2e%2e/api.py", "/index.html"])
def test_only_the_consoles_own_files_are_served(site, path):
    assert site.request("GET", path, headers={})[0] == 404
