"""A private Dovecot whose users each keep mail in another way. All mail belongs to the account `nobody`."""

import re
import shutil
import subprocess
from functools import cache

from tests.peers import require
from tests.peers.dovecot import Dovecot

STORES = ("plain", "gz", "bz2", "zstd", "lz4", "encrypted", "mdbox", "sdbox")
_FIELDS = {
    "2.3": {
        **{method: f"userdb_zlib_save={method}" for method in STORES[1:5]},
        "encrypted": "userdb_mail_crypt_save_version=2",
        **{driver: f"userdb_mail={driver}:~/{driver}" for driver in STORES[6:]},
    },
    "2.4": {
        **{method: f"userdb_mail_compress_write_method={method}" for method in STORES[1:5]},
        "encrypted": "userdb_crypt_write_algorithm=aes-256-gcm-sha256",
        **{
            driver: f"userdb_mail_driver={driver} userdb_mail_path=~/{driver} userdb_mailbox_list_layout=fs"
            for driver in STORES[6:]
        },
    },
}
_UNWANTED = """
namespace inbox {
  mailbox Unwanted {
    special_use = \\Junk
  }
}
"""
_SETTINGS_24 = """
mail_plugins = mail_compress mail_crypt
mail_home = {home}/mail/%{{user}}
mailbox_list_layout = maildir++
crypt_write_algorithm =
crypt_global_public_key_file = {home}/public.pem
crypt_global_private_key main {{
  crypt_private_key_file = {home}/private.pem
}}
namespace shared {{
  type = public
  prefix = Shared/
  separator = /
  mail_driver = maildir
  mail_path = {home}/mail/.shared
}}
userdb passwd-file {{
  passwd_file_path = {home}/users
}}
"""
_SETTINGS_23 = """
mail_plugins = zlib mail_crypt
mail_home = {home}/mail/%u
mail_location = maildir:~/Maildir
plugin {{
  mail_crypt_save_version = 0
  mail_crypt_global_private_key = <{home}/private.pem
  mail_crypt_global_public_key = <{home}/public.pem
}}
namespace {{
  type = public
  prefix = Shared/
  separator = /
  location = maildir:{home}/mail/.shared
}}
userdb {{
  driver = passwd-file
  args = {home}/users
  default_fields = uid=nobody gid=nogroup
}}
"""


class DovecotStores(Dovecot):
    """Its users are named as in STORES."""

    def __init__(self, home):
        settings = {"2.3": _SETTINGS_23, "2.4": _SETTINGS_24}
        super().__init__(home, {version: text.format(home=home) + _UNWANTED for version, text in settings.items()})
        self._session = cache(self.login)
        self.file, self.mail = self.config / "dovecot.conf", self.home / "mail"
        self.file.write_text(re.sub(r"(?ms)^userdb (static {|{\n  driver = static).*?^}", "", self.file.read_text()))
        for step in (
            "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:prime256v1 -out private.pem",
            "pkey -in private.pem -pubout -out public.pem",
        ):
            subprocess.run([require("openssl"), *step.split()], cwd=self.home, check=True)
        shutil.chown(self.home / "private.pem", "nobody")
        (self.home / "users").write_text(
            "".join(f"{user}:::::::{_FIELDS[self.version].get(user, '')}\n" for user in STORES)
        )

    def put(self, user, folder, raws, flags="", days_old=5):
        for raw in raws:
            self._session(user).put(folder, raw, flags, days_old)
