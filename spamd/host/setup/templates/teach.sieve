# Runs when a message is moved or copied. Into junk teaches spam; out of junk teaches ham, unless into the trash.
require ["copy", "environment", "imapsieve", "regex", "special-use", "variables",
         "vnd.dovecot.execute", "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

# In any letter case, with their subfolders. A folder marked \Junk or \Trash counts whatever its name.
set "junk" "^(INBOX[./])?(@JUNK@)([./].*)?$";
set "trash" "^(INBOX[./])?(@TRASH@)([./].*)?$";
# Such as Junk/Not spam, which is no junk folder.
set "good" "[./](@GOOD@)([./].*)?$";

if environment :matches "imap.user" "*" { set "user" "${1}"; }
if environment :matches "imap.mailbox" "*" { set "to" "${1}"; }
if environment :matches "vnd.dovecot.mailbox-from" "*" { set "from" "${1}"; }

if anyof (specialuse_exists "${from}" "\\Junk",
          allof (string :comparator "i;ascii-casemap" :regex "${from}" "${junk}",
                 not string :comparator "i;ascii-casemap" :regex "${from}" "${good}")) {
  set "was" "junk";
}

if anyof (specialuse_exists "${to}" "\\Junk",
          allof (string :comparator "i;ascii-casemap" :regex "${to}" "${junk}",
                 not string :comparator "i;ascii-casemap" :regex "${to}" "${good}")) {
  if not string "${was}" "junk" {
    set "label" "spam";
  }
} elsif string "${was}" "junk" {
  if not anyof (specialuse_exists "${to}" "\\Trash",
                string :comparator "i;ascii-casemap" :regex "${to}" "${trash}") {
    set "label" "ham";
  }
}

if not string "${label}" "" {
  if not execute :pipe "spamd-teach" ["${label}", "${user}"] {
    pipe :copy "spamd-report" ["${label}", "${user}"];
  }
}
