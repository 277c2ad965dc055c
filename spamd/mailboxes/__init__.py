"""Where mail is kept: files, mboxes, Maildirs, IMAP and Dovecot's own stores."""
