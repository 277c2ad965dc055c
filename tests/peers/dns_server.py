"""A private DNS server."""

import socketserver
import threading
from contextlib import contextmanager

import dns.message


@contextmanager
def answering(address, records):
    """A record that starts with a digit is an address, and any other is TXT."""

    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            query = dns.message.from_wire(self.request[0])
            question, reply = query.question[0], dns.message.make_response(query)
            if text := records.get(question.name.to_text(omit_final_dot=True)):
                kind, value = ("A", text) if text[0].isdigit() else ("TXT", f'"{text}"')
                if question.rdtype.name == kind:
                    reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", kind, value))
            else:
                reply.set_rcode(dns.rcode.NXDOMAIN)
            self.request[1].sendto(reply.to_wire(), self.client_address)

    with socketserver.UDPServer((address, 53), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield
        finally:
            server.shutdown()
