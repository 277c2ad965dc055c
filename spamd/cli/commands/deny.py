"""spamd deny"""

from spamd.cli.sender_lists import list_commands

command = list_commands("Edit the senders whose mail is always spam.")
