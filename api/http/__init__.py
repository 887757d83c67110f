"""Foldbox over HTTP: the server, and the client side that talks to it."""
