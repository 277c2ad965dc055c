# File spam into the junk folder that the user already has, or else into a new one.
require ["fileinto", "mailbox", "special-use"];

if header :is "X-Spam-Flag" "YES" {
  if anyof (specialuse_exists "\\Junk", mailboxexists "Junk") {
    fileinto :specialuse "\\Junk" "Junk";
  }
@OTHER_JUNK_FOLDERS@
  else {
    fileinto :create "Junk";
  }
  stop;
}
