"""The operations behind /v1/ over HTTP, and behind CALL on the socket, which the command line uses."""
