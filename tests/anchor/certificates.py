"""Self-signed certificates, and a look at the one that a server presents."""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from netmesh.anchor.tls import serving_tls


def self_signed(serial=1, encryption=None):
    """The certificate of 127.0.0.1 and its key, in PEM."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), serial, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption or NoEncryption())
    return certificate.public_bytes(Encoding.PEM), secret


@contextlib.asynccontextmanager
async def tls_server(source):
    """Yield a function that connects and returns the certificate."""

    async def presented(name="", authority=None):
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if authority:
            client.load_verify_locations(cadata=authority)
        else:
            client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
        address = server.sockets[0].getsockname()
        reader, writer = await asyncio.open_connection(*address, ssl=client, server_hostname=name)
        der = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        await reader.read()
        writer.close()
        await writer.wait_closed()
        return x509.load_der_x509_certificate(der)

    async with serving_tls(source) as context:
        server = await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0, ssl=context)
        async with server:
            yield presented
