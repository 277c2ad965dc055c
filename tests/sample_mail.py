"""Model-written mail for tests: as many distinct messages of each class as a test asks for."""

import random

GTUBE = (
    b"From: postmaster@example.org\nTo: office@example.org\nSubject: Filter test\n"
    b"Message-ID: <gtube@example.org>\n\n"
    b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X\n"
)
_HAM = {
    "senders": ["planning@example.org", "library@example.org", "workshop@example.org", "accounts@example.org"],
    "subjects": ["Minutes of the meeting", "Draft budget", "Rota for next week", "Re: build failure", "Room booking"],
    "sentences": [
        "The minutes from Tuesday are in the shared folder.",
        "Could we move the review to Thursday afternoon?",
        "I have added my comments to the second draft.",
        "The nightly build failed in the parser tests again.",
        "Thanks for covering the front desk yesterday.",
        "The projector in the small room has been repaired.",
        "We agreed to postpone the migration until spring.",
        "Let me know whether the revised agenda suits everyone.",
        "The quarterly figures need another look before we circulate them.",
        "Lunch is booked for half past twelve, near the station.",
    ],
}
_SPAM = {
    "senders": ["winner@prizes.example", "deals@pills.example", "rich@crypto.example", "claims@lotto.example"],
    "subjects": ["YOU HAVE WON!!!", "Cheap pills, 90% OFF", "Double your bitcoin", "URGENT: claim cash", "FREE bonus"],
    "sentences": [
        "Congratulations, you have won $5,000,000 in our lottery!",
        "Click here NOW to claim your FREE prize: http://prizes.example/claim",
        "Cheap pills, no prescription, discreet shipping worldwide!",
        "Guaranteed profit: double your bitcoin overnight!",
        "Act now, this exclusive offer expires at midnight!",
        "Send your bank details to receive your cash instantly.",
        "100% risk free, satisfaction guaranteed or money back!",
        "Casino bonus: 500 free spins at http://casino.example/bonus",
        "Earn $9,000 weekly from home, no experience required!",
        "Luxury replica watches at unbeatable discount prices!",
    ],
}


def _message(label, n, parts):
    dice = random.Random(f"{label}{n}")
    body = "\n".join(dice.sample(parts["sentences"], 4))
    return (
        f"From: {dice.choice(parts['senders'])}\nTo: office@example.org\n"
        f"Subject: {dice.choice(parts['subjects'])} {n}\n"
        f"Date: Mon, 6 Jan 2025 {dice.randrange(24):02}:{dice.randrange(60):02}:00 +0000\n"
        f"Message-ID: <{dice.getrandbits(64):x}@example.org>\n\n{body}\n"
    ).encode()


def ham(n):
    return _message("ham", n, _HAM)


def spam(n):
    return _message("spam", n, _SPAM)


def mbox(messages):
    return b"".join(b"From sender@example.org Mon Jan  6 09:00:00 2025\n" + message + b"\n" for message in messages)


def train(daemon, each=30):
    """Make the daemon ready. It is taught messages from 1,000,000 up, so any lower number is new to it."""
    for n in range(1_000_000, 1_000_000 + each):
        daemon.call("/v1/learn/ham", ham(n))
        daemon.call("/v1/learn/spam", spam(n))
    assert daemon.call("/v1/status")["ready"]
