from spamd.filter.explaining.clues import explain
from tests.mail.messages import HEADERS, multipart, part


def test_passages_cover_an_attachment_that_was_read(make_filter):
    trained = make_filter()
    page = part("<p>cheap pills", "application/octet-stream", "Content-Disposition: attachment; filename=a.html\n")
    raw = HEADERS + multipart("mixed", part("See attached."), page)
    passages = explain(trained.judge, trained.judge.read(raw), trained.score(raw)).passages
    assert "".join(text for text, _ in passages) == "see attached. cheap pills"
