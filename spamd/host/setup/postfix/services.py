"""The services that carry mail to an SMTP or LMTP filter and back.

Each inherits main.cf, which is written for talking to other sites. So every setting that could reroute, refuse or
alter mail on this short trip is pinned, whether or not main.cf sets it today.
"""

from spamd.settings.schema import Address

TRANSPORT, CLEANUP, QUARANTINE_FILE = "spamd/unix", "spamd-cleanup/unix", "spamd-quarantine"
ARRIVAL_NAME, ARRIVAL = "spamd-arrival", "spamd-arrival/unix"  # A cleanup service for incoming mail alone.

_CLIENT_EMPTY = """
    generic_maps header_checks mime_header_checks nested_header_checks body_checks
    tls_policy_maps tls_per_site fallback_relay reply_filter delivery_status_filter dns_reply_filter
    pix_workarounds pix_workaround_maps
""".split()  # noqa: SIM905
_CLIENT = dict.fromkeys(_CLIENT_EMPTY, "") | {
    "send_xforward_command": "yes",
    "line_length_limit": "0",
    "quote_rfc821_envelope": "yes",
    "data_done_timeout": "600s",
    "tls_security_level": "none",
    "tls_wrappermode": "no",
    "sasl_auth_enable": "no",
    # spamd believes XFORWARD only from loopback. Left empty, these would follow inet_interfaces.
    "bind_address": "0.0.0.0",
    "bind_address6": "::",
}
_SMTP_CLIENT = {"always_send_ehlo": "yes", "never_send_ehlo": "no"}

# The first smtpd has already judged the client and the message.
_SERVER_EMPTY = """
    content_filter smtpd_proxy_filter smtpd_milters smtpd_milter_maps smtpd_upstream_proxy_protocol
    smtpd_client_restrictions smtpd_helo_restrictions smtpd_sender_restrictions smtpd_relay_restrictions
    smtpd_data_restrictions smtpd_end_of_data_restrictions smtpd_command_filter local_header_rewrite_clients
    smtpd_discard_ehlo_keywords smtpd_discard_ehlo_keyword_address_maps
""".split()  # noqa: SIM905
_ANY_SIZE = {"message_size_limit": "0"}  # The verdict's headers must not take a message past the limit.
_SERVER = dict.fromkeys(_SERVER_EMPTY, "") | {
    "receive_override_options": "no_unknown_recipient_checks,no_milters",
    "cleanup_service_name": "spamd-cleanup",
    "smtpd_recipient_restrictions": "permit_mynetworks,reject",
    "smtpd_client_event_limit_exceptions": "static:all",
    "smtpd_reject_unlisted_sender": "no",
    "smtpd_tls_security_level": "none",
    "smtpd_tls_wrappermode": "no",
    "smtpd_tls_req_ccert": "no",
    "smtpd_sasl_auth_enable": "no",
    **_ANY_SIZE,
}


def transport(protocol: str) -> dict[str, str]:
    greeting, own = ("ehlo", _SMTP_CLIENT) if protocol == "smtp" else ("lhlo", {})
    options = _CLIENT | own | {f"discard_{greeting}_keywords": "", f"discard_{greeting}_keyword_address_maps": ""}
    return {"disable_mime_output_conversion": "yes"} | {f"{protocol}_{name}": value for name, value in options.items()}


def reinjection(address: Address) -> dict[str, str]:
    trusted = f"127.0.0.0/8,[::1]/128,{address.text.rpartition(':')[0]}"
    return _SERVER | {"mynetworks": trusted, "smtpd_authorized_xforward_hosts": trusted}


def cleanup(directory: str) -> dict[str, str]:
    unchecked = dict.fromkeys(("mime_header_checks", "nested_header_checks", "body_checks"), "")
    return {"header_checks": f"regexp:{directory}/{QUARANTINE_FILE}"} | unchecked | _ANY_SIZE
