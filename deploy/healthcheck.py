"""The container's health check. Unlike urllib, http.client ignores http_proxy."""

import sys
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=4)
connection.request("GET", "/ready")
response = connection.getresponse()
sys.exit(None if response.status == 200 else response.read().decode())
