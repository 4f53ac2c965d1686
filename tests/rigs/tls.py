"""Certificates for the servers and clients of a test."""

import ssl
import subprocess


def make_identity(folder, name, address="127.0.0.1"):
    """A certificate that is its own authority, and a server's context with it."""
    certificate, secret = folder / f"{name}.pem", folder / f"{name}.key"
    kind = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    subprocess.run(
        ["openssl", "req", *kind, *names, "-keyout", secret, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, secret)
    return certificate, context
