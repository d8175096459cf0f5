"""Logging in with Solid-OIDC, and proving the login on each request.

`solid.py` is the Identity port, and the place to start. To log in, it gets tokens from the issuer
(`oidc.py`), with client credentials or by consent in a browser. It then finds the Pod and checks
that it accepts them (`discovery.py`), and saves the login (`files.py`) in files that it shares with
xpod.

For a request, `auth.py` asks the Identity for headers, and asks again after a 401. Tokens are
Bearer unless a server demands DPoP (`dpop.py`). They are renewed under a file lock, as a refresh
token may be good for only one use.
"""
