# Tell spamd of each move into or out of Junk. It decides what that means. Other moves start no program.
require ["copy", "environment", "imapsieve", "regex", "special-use", "variables",
         "vnd.dovecot.execute", "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

set "junk" "^(INBOX[./])?(@JUNK@)$";
if environment :matches "imap.user" "*" { set "user" "${1}"; }
if environment :matches "imap.mailbox" "*" { set "to" "${1}"; }
if environment :matches "vnd.dovecot.mailbox-from" "*" { set "from" "${1}"; }

# spamd cannot see a folder's special use, so it is given the usual name.
if anyof (specialuse_exists "${to}" "\\Junk",
          string :comparator "i;ascii-casemap" :regex "${to}" "${junk}") { set "to" "Junk"; }
elsif specialuse_exists "${to}" "\\Trash" { set "to" "Trash"; }
elsif specialuse_exists "${to}" "\\Archive" { set "to" "Archive"; }

if anyof (specialuse_exists "${from}" "\\Junk",
          string :comparator "i;ascii-casemap" :regex "${from}" "${junk}") { set "label" "ham"; }
elsif string "${to}" "Junk" { set "label" "spam"; }
else { stop; }

if not execute :pipe "spamd-teach" ["${label}", "${user}", "${to}"] {
  pipe :copy "spamd-report" ["${label}", "${user}", "${to}"];
}
