"""What the site's own servers found when they checked DKIM, SPF and DMARC (Authentication-Results, RFC 8601).

A sender can write such a header too, in our server's name. The server must remove those as mail arrives, and
three rules here limit the harm when it does not:

- Our headers stand together, so any below the next Received came with the message.
- Ours are added on top, so a lower header never overrules a higher one.
- OpenDKIM removes only the forgeries that it can parse, so a header below the first must be in plain form.
"""

import re
from collections.abc import Collection, Iterator

import msgspec

from spamd.mail.domains import registered_domain
from spamd.mail.headers.addresses import ascii_domain, domain_of, masked
from spamd.mail.headers.parsing import FIELD_VALUE, Head

MAX_READ_BYTES = 64 << 10

# OpenDKIM and Exim decode a signature's i= tag into their results, so that a semicolon in it starts a new result.
_SEMICOLON_IN_IDENTITY = re.compile(rb"(?:^|;)\s*+i\s*+=[^;]*=\s*+3\s*+b", re.I)
_RESULTS = b"authentication-results"
_VALUE = re.compile(FIELD_VALUE)
# OpenDKIM and OpenDMARC can add the queue id after a slash.
_SERVER = re.compile(r'\s*+(?:"(_*+)"|([^\s;"]++))(?:\s++0*+1)?\s*+;')
_RESULT = re.compile(r";\s*+(dkim|spf|dmarc)\s*+(?:/\s*+0*+1\s*+)?=\s*+([a-z]++)(?![^\s;])([^;]*+)")
_PROPERTY = re.compile(r'(?<![^\s"])([\w-]++)\s*+(?:\.\s*+([\w-]++)\s*+)?=\s*+("_*+"(?!@)|\S*+)')
_CLOSED = re.compile(r'(?>[^"(]++|"_*+")*+')
# A signer called bank.example(x).evil.example must not pass for bank.example.
_MORE_LABELS = re.compile(r"[^\s;.]*+\.")
_POLICY = re.compile(r"(?:[(\s;,]p|policy|policy\s*+\.\s*+dmarc|\saction)\s*+=[\s\"]*+o?(none|quarantine|reject)\b")
_DOMAIN_PROPERTIES = {
    "dkim": (("header", "d"), ("header", "i")),
    "dmarc": (("header", "from"),),
    "spf": (("smtp", "mailfrom"),),
}

_PLAIN_SERVER = r'(?:"_++"|[a-z\d][\w/-]*+(?>\.[a-z\d][\w/-]*+)*+)(?:\s++1)?'
_PLAIN_VALUE = r'(?:"_++"|[\w@+/:-]++(?>[.=][\w@+/:-]++)*+(?:==)?)'
_PLAIN = re.compile(
    rf'\s*+{_PLAIN_SERVER}\s*+(?>;\s*+[\w-]++\s*+=\s*+\w++(?:\s++reason\s*+=\s*+(?:"_++"|\w++))?'
    rf"(?>\s++(?:header|smtp|body|policy)\s*+\.\s*+[\w-]++\s*+=\s*+{_PLAIN_VALUE})*+\s*+)++;?\s*+",
    re.A,
)
# OpenDKIM joins such a comment to the word before it, and takes quoted text that starts with a bracket for a comment.
_UNSPACED_COMMENT = re.compile(r"[^\s;(]\(", re.A)
_PLAIN_BYTES, _PLAIN_MARKS, _PLAIN_RESULTS = 2000, 200, 15


class Authentication(msgspec.Struct, frozen=True):
    """Each result is a word such as pass, fail or none. It is empty if no trusted server reported that check."""

    dkim: str = ""  # pass if any signature did, whoever made it.
    spf: str = ""
    dmarc: str = ""
    policy: str = ""  # What the domain asks for when DMARC fails: none, quarantine or reject. Empty if not reported.
    signers: tuple[str, ...] = ()  # The domains whose DKIM signatures passed.
    dmarc_domain: str = ""
    spf_domain: str = ""  # The envelope sender's, if it passed.

    @property
    def has_failed(self) -> bool:
        return "fail" in (self.dmarc, self.dkim, self.spf)

    def voucher(self, domain: str) -> str:
        """Return a domain that passed, and is aligned with `domain` in DMARC's relaxed sense, unless DMARC failed.

        DMARC rests on the other two, so where SPF is reported it adds nothing, and may rest on a forged SPF result.
        """
        passed = (*self.signers, self.spf_domain, self.dmarc_domain if self.dmarc == "pass" and not self.spf else "")
        if not any(passed) or self.dmarc == "fail":
            return ""
        return next((each for each in passed if each and registered_domain(each) == registered_domain(domain)), "")


UNCHECKED = Authentication()


def authentication(head: Head, servers: Collection[str]) -> Authentication:
    """`servers` are the trusted names, in lower case."""
    if not (servers and _RESULTS in head.first and (trusted := list(_trusted(head, servers)))):
        return UNCHECKED
    is_tampered = any(_SEMICOLON_IN_IDENTITY.search(value) for _, value in head.every(b"dkim-signature"))
    signatures: dict[str, str] = {}
    dmarc = ("", "")
    spf = spf_domain = policy = ""
    for value, mask in trusted:
        above = set(signatures)
        for found in _RESULT.finditer(mask):
            method, result = found[1], found[2]
            if is_tampered and result != "fail":
                continue
            if method == "dkim":
                domain = _domain(value, mask, found)
                # One domain may sign twice. A result that names no domain speaks for them all.
                if domain not in above and "" not in above and signatures.get(domain) != "pass":
                    signatures[domain] = result
            elif method == "spf":
                if not spf:
                    spf, spf_domain = result, _domain(value, mask, found) if result == "pass" else ""
            elif not dmarc[0]:
                dmarc = result, _domain(value, mask, found)
                policy = asked[1] if (asked := _POLICY.search(value, found.end(2), found.end())) else ""
    signers = tuple(domain for domain, result in signatures.items() if domain and result == "pass")
    dkim = "pass" if signers else next(iter(signatures.values()), "")
    return Authentication(dkim, spf, dmarc[0], policy, signers, dmarc[1], spf_domain)


def _trusted(head: Head, servers: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each header that counts, in lower case, with its mask."""
    allowance = MAX_READ_BYTES
    is_first = True
    for field, content in head.every(_RESULTS, b"received"):
        if field != _RESULTS:
            if is_first:
                continue
            return
        allowance -= len(field) + len(content)
        if allowance < 0:
            return
        value = _VALUE.findall(content)[0].lower().decode(errors="replace")
        if not any(map(value.__contains__, servers)):
            continue
        mask = masked(value)
        server = _SERVER.match(mask)
        # Text after a NUL is hidden from the programs that remove forgeries.
        if not server or "\0" in value:
            continue
        name = value[slice(*server.span(server.lastindex or 0))]
        if name in servers or name.partition("/")[0] in servers:
            if is_first or _is_plain(value, mask):
                yield value, closed[0] if (closed := _CLOSED.match(mask)) else ""
            is_first = False


def _is_plain(value: str, mask: str) -> bool:
    marks = sum(map(value.count, '.=;/("'))
    fits = len(value) <= _PLAIN_BYTES and marks <= _PLAIN_MARKS and mask.count(";") <= _PLAIN_RESULTS
    return fits and not _UNSPACED_COMMENT.search(value) and _PLAIN.fullmatch(mask) is not None


def _domain(value: str, mask: str, result: re.Match[str]) -> str:
    """The first property of each name counts, since the sender chooses the text of some that follow."""
    spans = {found.group(1, 2): found.span(3) for found in reversed([*_PROPERTY.finditer(mask, *result.span(3))])}
    for name in _DOMAIN_PROPERTIES[result[1]]:
        if name in spans:
            if _MORE_LABELS.match(value, spans[name][1]):
                return ""
            domain = ascii_domain(domain_of(value[slice(*spans[name])].strip('"')))
            return "" if domain == "none" else domain
    return ""
