"""`python crashing.py PATTERN N ARGS...` runs net-mesh, and kills it at the Nth matching step.

The steps are audit events, SQL statements and log messages, each just before it takes effect.
"""

import logging
import os
import re
import signal
import sqlite3
import sys
from itertools import count

from netmesh.cli.main import main

pattern, fatal, seen = re.compile(sys.argv.pop(1)), int(sys.argv.pop(1)), count(1)
connect, make_record = sqlite3.connect, logging.getLogRecordFactory()


def step(text):
    if pattern.match(text) and next(seen) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


def traced_connect(*args, **options):
    connection = connect(*args, **options)
    connection.set_trace_callback(step)
    return connection


def traced_record(*args, **options):
    record = make_record(*args, **options)
    step(record.getMessage())
    return record


sqlite3.connect = traced_connect
logging.setLogRecordFactory(traced_record)
sys.addaudithook(lambda event, _: step(event))
main()
