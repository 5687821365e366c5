"""One ACME order, proved by HTTP-01. The challenge port is open only while an order lasts."""

import asyncio
import contextlib
import threading
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from acme import challenges, client, crypto_util, errors, messages
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from josepy import errors as jose_errors
from josepy import jwa, jwk

from netmesh.anchor.tls_source import Acme
from netmesh.base import files, secret_files
from netmesh.base.address import HostPort
from netmesh.base.errors import ConnectError, UsageError
from netmesh.base.limits import KIB
from netmesh.base.listener import listen_tcp

_PATIENCE = 20
_MAX_VALIDATORS = 64

Answers = dict[bytes, bytes]


async def order_certificate(source: Acme, account_path: Path) -> bytes:
    """A new private key and its certificate chain, in PEM."""
    answers: Answers = {}
    outcome: Future[bytes] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(_order(source, account, answers))
        except Exception as error:  # The library lets many kinds through from a strange server.
            reason = f"{source.directory} gave no certificate for {source.host}: {_cause(error)}"
            outcome.set_exception(ConnectError(reason))

    account = _account_key(account_path)
    async with listen_tcp(
        source.challenge_address,
        partial(_answer, answers),
        "--acme-challenge-addr",
        most=_MAX_VALIDATORS,
        limit=8 * KIB,
    ):
        # The library blocks for minutes, and an executor's thread would hold up the exit.
        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(outcome)


def _order(source: Acme, account: jwk.JWK, answers: Answers) -> bytes:
    network = client.ClientNetwork(account, alg=jwa.ES256, user_agent="netmesh", timeout=_PATIENCE)
    with network.session:
        authority = client.ClientV2(
            client.ClientV2.get_directory(source.directory, network), network
        )
        terms = messages.NewRegistration.from_data(email=source.email, terms_of_service_agreed=True)
        try:
            authority.new_account(terms)
        except errors.ConflictError as known:
            network.account = messages.RegistrationResource(uri=known.location, body=terms)
        key, address = _new_key(), HostPort(source.host, 0).ip
        order = authority.new_order(
            crypto_util.make_csr(key, ipaddrs=[address])
            if address
            else crypto_util.make_csr(key, [source.host])
        )
        for authorization in order.authorizations:
            for offered in authorization.body.challenges:
                is_needed = authorization.body.status == messages.STATUS_PENDING
                if is_needed and isinstance(offered.chall, challenges.HTTP01):
                    response, proof = offered.chall.response_and_validation(account)
                    answers[offered.chall.path.encode()] = proof.encode()
                    authority.answer_challenge(offered, response)
        chain: str = authority.poll_and_finalize(order).fullchain_pem
        return key + chain.encode()


async def _answer(
    answers: Answers, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    path = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2].partition(b" ")[0]
    body = answers.get(path, b"")
    writer.write(
        b"HTTP/1.1 %b\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%b"
        % (b"200 OK" if body else b"404 Not Found", len(body), body)
    )
    await reader.read(1)  # The client hangs up once it has read it all.


def _cause(error: Exception) -> str:
    if isinstance(error, errors.ValidationError):
        found = [each.error for failed in error.failed_authzrs for each in failed.body.challenges]
        details = "; ".join(str(each.detail) for each in found if each)
        return f"port 80 of that name must reach --acme-challenge-addr ({details})"
    if isinstance(error, errors.TimeoutError):
        return "it did not finish the order in time"
    return str(error) or type(error).__name__


def _account_key(path: Path) -> jwk.JWK:
    with contextlib.suppress(FileExistsError):
        files.write(path, _new_key(), replace=False)
    try:
        return jwk.JWKEC.load(secret_files.read_secret(path))
    except jose_errors.Error:
        raise UsageError(f"{path} is damaged; remove it to make a new ACME account") from None


def _new_key() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
