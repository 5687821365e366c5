"""The certificate that an authority makes for itself, and the context that it serves with."""

import ipaddress
import ssl
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from netmesh.base.errors import UsageError
from netmesh.base.secret_files import read_secret

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


def make_certificate(hosts: Iterable[str]) -> tuple[bytes, bytes]:
    """A new CA, and its one certificate followed by that certificate's key, in PEM.

    The CA's key is dropped, so trusting the CA means trusting these names and no others.
    """
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)
    # Two authorities' CAs may share a trust store, which finds an issuer by its name.
    issuer = _name(f"Genesis authority CA {x509.random_serial_number() % 16**8:08x}")

    def issue(
        subject: x509.Name, holder: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        public = holder.public_key()
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            issuer, subject, public, serial, now - _CLOCK_SKEW, now + _LIFETIME
        ).add_extension(x509.BasicConstraints(holder is ca_key, None), critical=True)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

    certificate = issue(
        _name("Genesis authority"),
        key,
        x509.SubjectAlternativeName(map(_alternative, dict.fromkeys([*hosts, *_LOOPBACK]))),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return issue(issuer, ca_key, _SIGNS_CERTIFICATES), certificate + secret


def check_name(path: Path, host: str) -> None:
    """Refuse a name that clients would not find in the certificate made at first boot."""
    extensions = x509.load_pem_x509_certificate(read_secret(path)).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    if _alternative(host) not in names:
        raise UsageError(
            f"the certificate made at first boot is not for {host}; "
            "serve one that is, with --tls-cert and --tls-key"
        )


def server_context(certificate: Path, key: Path) -> ssl.SSLContext:
    read_secret(key)
    certificate.stat()  # OpenSSL would not say which file is missing.
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise UsageError(
            f"cannot serve {certificate} with the key in {key}; "
            "they must be a matching pair, in PEM, with no passphrase"
        ) from None
    return context


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
