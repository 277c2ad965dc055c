"""The failures that users see. Each protocol maps these to its own codes; the text names the cause."""

import os


class SpamdError(Exception):
    """Our own fault, unless a subclass says otherwise."""

    exit_code = os.EX_SOFTWARE
    http_status = 500


class ConfigError(SpamdError):
    exit_code = os.EX_CONFIG


class BadInput(SpamdError):
    """The request is wrong, and sending it again will not help."""

    exit_code = os.EX_DATAERR
    http_status = 400


class TooLarge(BadInput):
    http_status = 413


class NotAllowed(SpamdError):
    exit_code = os.EX_NOPERM
    http_status = 403


class TryLater(SpamdError):
    """Nothing was promised, and the same request may succeed later."""

    exit_code = os.EX_TEMPFAIL
    http_status = 503


class StoreDamaged(SpamdError):
    """A journal or backup cannot be trusted."""

    exit_code = os.EX_IOERR
