"""The image's health check: it succeeds once this container's worker answers for its partitions."""

import http.client
import os
import ssl
import sys


def connect() -> http.client.HTTPConnection:
    port = int(os.environ["FOLDBOX_PORT"])
    if not os.environ.get("FOLDBOX_TLS_CERT"):
        return http.client.HTTPConnection("127.0.0.1", port, timeout=4)
    # The certificate names the worker's outside address, and this request carries no secret.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection("127.0.0.1", port, timeout=4, context=context)


try:
    connection = connect()
    connection.request("GET", "/readyz")
    response = connection.getresponse()
    print(response.read().decode())
except OSError as error:
    sys.exit(f"the worker does not answer: {error}")
sys.exit(response.status != 200)
