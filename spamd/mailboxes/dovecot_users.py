"""Correct Dovecot's list of its users. `settings` is what `doveconf -n` prints."""

import glob
import os
import pwd
import re

_PEOPLES_UIDS = range(1000, 60000)  # As useradd gives them out.
_PATH = r"(/(?:%\{.*?\}|[^\s:])*)"
# In the order in which they decide where mail is.
_FOLDER_SETTINGS = (rf"mail_(?:path = |location = \w+:){_PATH}", rf"\bhome ?= ?{_PATH}", rf"mail_home = {_PATH}")
_VARIABLES = {
    "domain": r"%L?d|%\{(?:user ?\| ?)?domain(?: ?\| ?lower)?\}",
    "name": r"%L?[nu]|%\{(?:user ?\| ?)?user(?:name)?(?: ?\| ?lower)?\}",
}


def has_userdb(settings: str, driver: str) -> bool:
    return bool(re.search(rf"^userdb (?:{driver} {{|.*{{\n(?:  .*\n)*?  driver = {driver}$)", settings, re.M))


def accounts_without_mail(settings: str) -> set[str]:
    """The stock userdb lists this host's services too. To open their mail would fail, or would make them a mailbox."""
    needs_home = not re.search(r"^mail_(?:path = |location = \w+:)/", settings, re.M)
    return {
        account.pw_name
        for account in (pwd.getpwall() if has_userdb(settings, "passwd") else ())
        if _is_service(account) or (needs_home and not os.path.isdir(account.pw_dir))
    }


def _is_service(account: pwd.struct_passwd) -> bool:
    if account.pw_name == "vmail":  # By custom, it owns the mail of virtual users.
        return True
    has_shell = not account.pw_shell.endswith(("/nologin", "/false"))
    return not (has_shell or account.pw_uid in _PEOPLES_UIDS or account.pw_dir.startswith("/home/"))


def users_with_folders(settings: str) -> list[str]:
    """A static userdb cannot be listed, but a path such as /var/vmail/%d/%n shows who has mail."""
    templates = (template for setting in _FOLDER_SETTINGS for template in re.findall(setting, settings))
    template = next((template for template in templates if "%" in template), "")
    for field, variable in _VARIABLES.items():
        template = re.sub(variable, f"\0{field}\0", template)
    pieces = template.split("\0")
    fixed, fields = pieces[::2], pieces[1::2]
    users = set()
    for path in glob.glob("*".join(map(glob.escape, fixed)) + "/") if "name" in fields else ():
        if (found := re.match("([^/]+)".join(map(re.escape, fixed)), path)) and "lost+found" not in path:
            parts = dict(zip(fields, found.groups(), strict=True))
            is_whole = "@" in parts["name"] or "domain" not in parts
            users.add(parts["name"] if is_whole else f"{parts['name']}@{parts['domain']}")
    return sorted(users)
