"""Map logins and addresses to users."""

import re

from spamd.errors import BadInput
from spamd.mail.headers.addresses import ascii_address, ascii_domain
from spamd.settings.schema import Users
from spamd.store.lesson import SITE

_LONGEST_NAME = 320
_SOURCE_ROUTE = re.compile(r"\A@[^:]*+:")  # Mail servers deliver @relay:sales@example.org to sales@example.org.


def tagged_address(address: str) -> str:
    """One spelling for an address whose tag matters."""
    return ascii_address(address.strip().lower())


class UserNames:
    def __init__(self, settings: Users) -> None:
        self.domains = [ascii_domain(domain.lstrip("@.")) for domain in settings.domains]
        delimiters = re.escape(settings.tag_delimiters)
        self._tag = re.compile(f"(?<=.)[{delimiters}].*" if delimiters else "(?!)", re.S)
        self._aliases = {self._plain(alias): self._plain(user) for alias, user in settings.aliases.items()}
        self._services = {login.lower() for login in settings.service_logins}

    def user(self, name: str | None) -> str | None:
        """Whose mail this is. None is no user, and never the whole site."""
        plain = self._plain(name or "")
        return self._aliases.get(plain) or plain or None

    def means_no_user(self, login: str) -> bool:
        """spamc's clients must send some name, so mail servers send that of a service."""
        return login.strip().lower() in self._services and self._plain(login) not in self._aliases

    def teacher(self, name: str) -> str:
        """Whose lessons these are. Never the site's."""
        if not (len(name) <= _LONGEST_NAME and name.isprintable() and (user := self.user(name))):
            raise BadInput(f"A user's name must be printable text of 1 to {_LONGEST_NAME} characters.")
        return user

    def administrators_teacher(self, name: str | None) -> str:
        """The administrator teaches the site only by naming nobody. An empty name is more likely an unset variable."""
        return SITE if name is None else self.teacher(name)

    def address(self, name: str) -> str:
        """The name in one spelling and without its tag, before any alias or `users.domains` applies."""
        name = _SOURCE_ROUTE.sub("", name.strip().strip("<>").lower())
        local, _, domain = name.rpartition("@") if "@" in name else (name, "", "")
        local, domain = self._tag.sub("", local.strip('"')), ascii_domain(domain)
        return f"{local}@{domain}" if domain else local

    def is_only_a_domain(self, key: str) -> bool:
        """Such as @example.org; or shop-online.example where - starts a tag, which must not be taken for `shop`."""
        key = key.strip().lower()
        return key.startswith(("@", "*", ".")) or ("@" not in key and "." in key and self.address(key) != key)

    def spellings(self, recipient: str) -> tuple[str, str]:
        """With its tag and without, for addresses that are not users: report+spam@ and report+ham@ may differ."""
        return tagged_address(recipient), self.address(recipient)

    def _plain(self, name: str) -> str:
        local, _, domain = (address := self.address(name)).rpartition("@")
        return local if local and domain in self.domains else address
