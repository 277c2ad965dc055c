"""Every setting, with its default and meaning. The example file and `spamd config` are made from these."""

import os
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType, field

SPAM_SCORE = 5.0  # The default required_score, and the points that the classifier gives at its threshold.


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Listen(Section):
    spamc: Annotated[str | None, Meta(description="SpamAssassin's protocol, for Exim and spamc.")] = "127.0.0.1:7830"
    milter: Annotated[str | None, Meta(description="The milter protocol, for Postfix.")] = "127.0.0.1:7831"
    http: Annotated[str | None, Meta(description="The console, the API and /metrics.")] = "127.0.0.1:7832"
    smtp: Annotated[str | None, Meta(description="An SMTP filter that passes mail to `relay`.")] = None
    lmtp: Annotated[str | None, Meta(description="An LMTP filter that passes mail to `relay`.")] = None


class Lists(Section):
    allow: Annotated[
        list[str],
        Meta(
            description="Sender addresses or domains whose mail is spared. Unless DKIM, SPF or `allow_networks` "
            "vouches for the sender, an entry yields to a failed check, and to a model that is sure of spam."
        ),
    ] = []
    deny: Annotated[list[str], Meta(description="Sender addresses or domains that are always spam.")] = []


class RecipientPolicy(Lists):
    """A key that is left out is inherited."""

    enabled: Annotated[bool | UnsetType, Meta(description="Whether to filter this mail at all.")] = UNSET
    shadow: Annotated[bool | UnsetType, Meta(description="As in `policy`.")] = UNSET
    required_score: Annotated[
        Annotated[float, Meta(gt=0, le=1000)] | UnsetType, Meta(description="As in `policy`.")
    ] = UNSET
    quarantine_score: Annotated[float | UnsetType | None, Meta(description="As in `policy`.")] = UNSET
    reject_score: Annotated[float | UnsetType | None, Meta(description="As in `policy`.")] = UNSET
    file_into_junk: Annotated[bool | UnsetType, Meta(description="As in `policy`.")] = UNSET


class Policy(Lists):
    shadow: Annotated[
        bool, Meta(description="Score and record mail, but act on nothing, and leave X-Spam-* headers alone.")
    ] = False
    other_filter: Annotated[
        Literal["spamassassin", "rspamd", "bogofilter", "amavis"] | None,
        Meta(description="The filter that sees mail before spamd: spamassassin, rspamd, bogofilter or amavis."),
    ] = None
    recipients: Annotated[
        dict[str, RecipientPolicy],
        Meta(
            description="Policy for an address, a user or a domain, as NAME: {enabled: false}. It may also set shadow, "
            "required_score, quarantine_score, reject_score, file_into_junk, allow and deny. "
            "The most specific wins, key by key."
        ),
    ] = {}
    authserv_ids: Annotated[
        list[str], Meta(description="The names that your own servers put first in Authentication-Results.")
    ] = []
    allow_networks: Annotated[list[str], Meta(description="Client networks whose From addresses are believed.")] = []
    own_networks: Annotated[
        list[str], Meta(description="Where the site's own applications send from. Mail that starts there is spared.")
    ] = []
    subject_tag: Annotated[str, Meta(description="ASCII text put before the subject of spam, such as '[SPAM]'.")] = ""
    required_score: Annotated[float, Meta(gt=0, le=1000, description="Mail with this score or more is spam.")] = (
        SPAM_SCORE
    )
    quarantine_score: Annotated[
        float | None,
        Meta(description="Hold mail with this score or more in Postfix's queue. At least required_score."),
    ] = None
    reject_score: Annotated[
        float | None, Meta(description="Refuse mail with this score or more. At least required_score.")
    ] = None
    file_into_junk: Annotated[
        bool, Meta(description="Have Dovecot file spam into Junk. If false, spam is marked but stays in the inbox.")
    ] = True
    scan_authenticated: Annotated[bool, Meta(description="Also scan mail from logged-in senders in the milter.")] = (
        False
    )


class MailServers(Section):
    accounts: Annotated[list[str], Meta(description="System accounts of mail servers on this host, besides root.")] = (
        field(default_factory=lambda: ["postfix", "Debian-exim", "exim"])
    )
    networks: Annotated[
        list[str], Meta(description="Mail servers on other hosts. No other host may use listen.smtp or listen.lmtp.")
    ] = []


class ReportAddresses(Section):
    spam: Annotated[list[str], Meta(description="For spam that got through.")] = []
    ham: Annotated[list[str], Meta(description="For good mail that was called spam.")] = []


class Feedback(Section):
    trusted_accounts: Annotated[
        list[str], Meta(description="System accounts, such as Dovecot's, that may teach as any user on the socket.")
    ] = []
    networks: Annotated[
        list[str], Meta(description="Networks that may teach over spamc's TCP port, as whichever user they name.")
    ] = []
    secret_file: Annotated[
        str | None,
        Meta(description="Holds the secret that lets a Dovecot on another host report and sweep. Set on both."),
    ] = None
    server: Annotated[
        str | None, Meta(description="Only on such a Dovecot's host: the daemon's listen.http, as http(s)://HOST:PORT.")
    ] = None
    report_addresses: Annotated[
        ReportAddresses,
        Meta(description="Addresses to which logged-in users forward mail, as attachments, to report it."),
    ] = field(default_factory=ReportAddresses)
    traps: Annotated[list[str], Meta(description="Addresses that get only spam. Their mail is learned as spam.")] = []
    trap_lessons_per_hour: Annotated[int, Meta(ge=1, description="The most that all traps together may teach.")] = 100
    correspondent_days: Annotated[
        int, Meta(ge=0, le=3650, description="How long mail from people whom a user wrote to is spared. 0 is off.")
    ] = 365
    lessons_per_class: Annotated[
        int,
        Meta(
            ge=50,
            le=250_000,
            description="Ham lessons kept, and as many of spam. Past this, each new one pushes out an older one.",
        ),
    ] = 50_000


class Users(Section):
    domains: Annotated[
        list[str], Meta(description="Domains in which NAME@DOMAIN is the same user as the login NAME.")
    ] = []
    aliases: Annotated[dict[str, str], Meta(description="Other names and addresses of a user, as ALIAS: USER.")] = {}
    tag_delimiters: Annotated[str, Meta(description="Characters that start a tag to ignore, as in sales+fair@.")] = "+"
    service_logins: Annotated[list[str], Meta(description="Names that mail servers send when they mean no user.")] = (
        field(
            default_factory=lambda: [
                "nobody",
                "default",
                "root",
                "spamd",
                "postfix",
                "exim",
                "debian-exim",
                "debian-spamd",
            ]
        )
    )


class Limits(Section):
    connections: Annotated[int, Meta(ge=1, description="Open client connections to each listener, in each worker.")] = (
        1000
    )
    buffered_bytes: Annotated[
        int, Meta(ge=1, description="Mail in memory for each listener, in each worker. One message always fits.")
    ] = 268_435_456
    recipients: Annotated[int, Meta(ge=1, description="Recipients of one message over SMTP or LMTP.")] = 1000
    idle_seconds: Annotated[float, Meta(gt=0, description="How far a client may fall behind 1,000 bytes a second.")] = (
        600.0
    )
    relay_seconds: Annotated[float, Meta(gt=0, description="How long the next hop may take to answer.")] = 90.0


def _default_state_dir() -> str:
    return os.path.join(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "spamd")


class Settings(Section):
    state_dir: Annotated[str, Meta(description="Holds the store and the token. Honours $XDG_STATE_HOME.")] = field(
        default_factory=_default_state_dir
    )
    socket: Annotated[
        str | None, Meta(description="The socket that commands and Dovecot use; null is spamd.sock in state_dir.")
    ] = None
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=64)] | None,
        Meta(description="Scanning processes; null is one per core, at most 8."),
    ] = None
    listen: Annotated[Listen, Meta(description="Each is HOST:PORT, a Unix socket path, or null for off.")] = field(
        default_factory=Listen
    )
    relay: Annotated[
        str | None,
        Meta(description="Next hop for smtp and lmtp: smtp://HOST:PORT, lmtp://HOST:PORT or lmtp:///SOCKET/PATH."),
    ] = None
    store: Annotated[
        str | None, Meta(description="null is SQLite in state_dir; postgresql://... shares one model between nodes.")
    ] = None
    max_message_bytes: Annotated[int, Meta(ge=1, description="Larger mail passes unscanned.")] = 104_857_600
    recent_verdicts: Annotated[bool, Meta(description="Record verdicts on disk, for `find` and the console.")] = True
    recent_days: Annotated[int, Meta(ge=1, le=3650, description="How long verdicts can be found.")] = 14
    recent_max_bytes: Annotated[
        int, Meta(ge=1_000_000, description="Disk for those verdicts, at 5 to 6 kB each. Past this, the oldest go.")
    ] = 8_000_000_000
    admin_address: Annotated[
        str | None, Meta(description="Who is mailed about faults, and each month's figures; null is nobody.")
    ] = "postmaster"
    policy: Annotated[Policy, Meta(description="What happens to scanned mail. By default it only gets headers.")] = (
        field(default_factory=Policy)
    )
    mail_servers: Annotated[MailServers, Meta(description="Who may ask for any user's verdict.")] = field(
        default_factory=MailServers
    )
    feedback: Annotated[Feedback, Meta(description="Who may teach, and how much is kept.")] = field(
        default_factory=Feedback
    )
    users: Annotated[Users, Meta(description="How logins and addresses map to users. Case never matters.")] = field(
        default_factory=Users
    )
    limits: Annotated[Limits, Meta(description="Past these, clients get a temporary refusal.")] = field(
        default_factory=Limits
    )

    @property
    def socket_path(self) -> str:
        return self.socket or os.path.join(self.state_dir, "spamd.sock")

    @property
    def release_path(self) -> str:
        return f"{self.state_dir}-release.sock"

    @property
    def token_path(self) -> str:
        return os.path.join(self.state_dir, "token")

    @property
    def worker_count(self) -> int:
        return self.workers or min(8, len(os.sched_getaffinity(0)))


class Address(NamedTuple):
    host: str
    port: int

    @property
    def text(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address | str:
    """Return the host and port of HOST:PORT, or a socket path as it is."""
    if "/" in text:
        return text
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"{text!r} is not an address. Write HOST:PORT, such as 127.0.0.1:7830, or a socket path")
    return Address(host.strip("[]"), int(port))
