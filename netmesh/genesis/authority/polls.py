"""Cheap answers to polls of the revocation list.

The core reads, sweeps and encodes the whole list for each request, and every provider asks every
few seconds. Here a reply is reused while the database holds no newer list, and its `ETag` is the
list's id.
"""

import threading
import time
from typing import Any

from flask import Response, request

from netmesh.genesis.authority.core import service_of

_VIEW = "na_crl.get_crl"
_REUSE_WITHIN = 10.0
"""Only a request that reaches the core makes it list superseded certificates, or sign anew."""


def reuse_revocation_list(application: Any) -> None:
    view, database = application.view_functions[_VIEW], service_of(application).db
    lock = threading.Lock()
    sequence, tag, body, until = -1, "", b"", 0.0

    def answer() -> Any:
        nonlocal sequence, tag, body, until
        newest = database.conn.execute("SELECT max(sequence) AS n FROM crl_versions").fetchone()
        with lock:
            if newest["n"] != sequence or time.monotonic() > until:
                fresh = view()
                crl = fresh.get_json()
                sequence, tag, body = crl["sequence"], crl["crl_id"], fresh.get_data()
                until = time.monotonic() + _REUSE_WITHIN
            reply = Response(body, mimetype="application/json")
            reply.set_etag(tag)
        reply.cache_control.no_cache = True
        return reply.make_conditional(request)

    application.view_functions[_VIEW] = answer
