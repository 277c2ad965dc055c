"""The settings of all the mail servers on this host."""

from typing import NamedTuple

from spamd.host.installation import Installation
from spamd.host.setup import dovecot, exim
from spamd.host.setup.other_filters import OtherFilter
from spamd.host.setup.postfix import config as postfix
from spamd.host.setup.postfix import neighbours
from spamd.settings.schema import Settings


class Servers(NamedTuple):
    """A server that is absent has empty settings."""

    postfix: postfix.PostfixConfig
    exim: exim.EximConfig
    dovecot: dovecot.DovecotConfig

    @classmethod
    def find(cls, host: Installation, **given: str | None) -> "Servers":
        """Each is in the folder that is given, or where set-up found it, or else in the usual one."""

        def directory(name: str, usual: str) -> str:
            return given.get(name) or host.directory_of(name) or usual

        return cls(
            postfix.PostfixConfig(directory("postfix", postfix.DIRECTORY)),
            exim.EximConfig(directory("exim", exim.DIRECTORY)),
            dovecot.DovecotConfig(directory("dovecot", dovecot.DIRECTORY)),
        )

    def has_hook(self, settings: Settings) -> bool:
        return self.exim.is_connected or bool(self.postfix.hooks(settings))

    def other_filters(self, settings: Settings) -> list[OtherFilter]:
        return [*neighbours.other_filters(self.postfix, settings), *self.exim.other_filters()]
