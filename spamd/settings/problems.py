"""What is wrong with one setting."""

from spamd.settings.passwords import hide_passwords


class BadSetting(Exception):
    """`advice` names the cause and the remedy. The loader adds the file."""

    def __init__(self, key: str, advice: str) -> None:
        super().__init__(f"{hide_passwords(key)}: {advice}" if key else advice)


def quoted(value: object) -> str:
    return repr(hide_passwords(str(value))[:200])
