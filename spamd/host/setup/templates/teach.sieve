# Runs when a message is moved or copied. Into junk teaches spam; out of junk teaches ham, unless into the trash.
require ["copy", "environment", "imapsieve", "regex", "special-use", "variables",
         "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

# In any letter case, with their subfolders. A folder marked \Junk or \Trash counts whatever its name.
set "junk" "^(INBOX[./])?(@JUNK@)([./].*)?$";
set "trash" "^(INBOX[./])?(@TRASH@)([./].*)?$";

if environment :matches "imap.user" "*" { set "user" "${1}"; }
if environment :matches "imap.mailbox" "*" { set "to" "${1}"; }
if environment :matches "vnd.dovecot.mailbox-from" "*" { set "from" "${1}"; }

if anyof (specialuse_exists "${from}" "\\Junk",
          string :comparator "i;ascii-casemap" :regex "${from}" "${junk}") {
  set "was" "junk";
}

if anyof (specialuse_exists "${to}" "\\Junk",
          string :comparator "i;ascii-casemap" :regex "${to}" "${junk}") {
  if not string "${was}" "junk" {
    pipe :copy "spamd-report" ["spam", "${user}"];
  }
} elsif string "${was}" "junk" {
  if not anyof (specialuse_exists "${to}" "\\Trash",
                string :comparator "i;ascii-casemap" :regex "${to}" "${trash}") {
    pipe :copy "spamd-report" ["ham", "${user}"];
  }
}
