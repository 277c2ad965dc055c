# spamd's settings, at their defaults. Every key is optional, so keep only those that you change.
# Save this as /etc/spamd/spamd.yaml, and check it with `spamd config`.
# Made by `spamd config --example`.

# Holds the store and the token. Honours $XDG_STATE_HOME.
# state_dir: ~/.local/state/spamd

# The spamc socket that may teach; null is spamd.sock in state_dir.
socket: null

# Scanning processes; null is one per core, at most 8.
workers: null

# Each is HOST:PORT, a Unix socket path, or null for off.
listen:
  # SpamAssassin's protocol, for Exim and spamc.
  spamc: 127.0.0.1:7830
  # The milter protocol, for Postfix.
  milter: 127.0.0.1:7831
  # The console, the API and /metrics.
  http: 127.0.0.1:7832
  # An SMTP filter that passes mail to `relay`.
  smtp: null
  # An LMTP filter that passes mail to `relay`.
  lmtp: null

# Next hop for smtp and lmtp: smtp://HOST:PORT, lmtp://HOST:PORT or lmtp:///SOCKET/PATH.
relay: null

# null is SQLite in state_dir; postgresql://... shares one model between nodes.
store: null

# Larger mail passes unscanned.
max_message_bytes: 104857600

# Keep the latest messages in memory for the console.
recent_verdicts: true

# What happens to scanned mail. By default it is only tagged.
policy:
  # Sender addresses or domains that are never spam. An entry applies only to mail that passed DKIM
  # or DMARC at one of `authserv_ids`, or came from `allow_networks`.
  allow: []
  # Sender addresses or domains that are always spam.
  deny: []
  # Lists for single recipients, as ADDRESS: {allow: [...], deny: [...]}.
  recipients: {}
  # The names that your own servers put first in Authentication-Results.
  authserv_ids: []
  # Client networks whose From addresses are believed.
  allow_networks: []
  # ASCII text put before the subject of spam, such as '[SPAM]'.
  subject_tag: ''
  # Hold mail with this score or more in Postfix's queue. At least 5.
  quarantine_score: null
  # Refuse mail with this score or more. At least 5.
  reject_score: null
  # Also scan mail from logged-in senders in the milter.
  scan_authenticated: false

# Who may teach, and how much is kept.
feedback:
  # System accounts, such as Dovecot's, that may teach as any user on the socket.
  trusted_accounts: []
  # Networks that may teach over spamc's TCP port, as whichever user they name.
  networks: []
  # Ham lessons kept, and as many of spam. Past this, the heaviest contributor's oldest goes.
  lessons_per_class: 50000

# How logins and addresses map to users. Case never matters.
users:
  # Domains in which NAME@DOMAIN is the same user as the login NAME.
  domains: []
  # Other names and addresses of a user, as ALIAS: USER.
  aliases: {}
  # Characters that start a tag to ignore, as in sales+fair@.
  tag_delimiters: +
  # Names that mail servers send when they mean no user.
  service_logins: [nobody, default, root, spamd, postfix, exim, debian-exim, debian-spamd]

# Past these, clients get a temporary refusal.
limits:
  # Open client connections for each worker.
  connections: 1000
  # Mail that each worker holds in memory at once. One message always fits.
  buffered_bytes: 268435456
  # Recipients of one message over SMTP or LMTP.
  recipients: 1000
  # How long a client may stay silent or stall.
  idle_seconds: 600.0
  # How long the next hop may take to answer.
  relay_seconds: 90.0
