"""SpamAssassin's spamc protocol, which Exim, Dovecot's hook and the command line speak."""
