"""One UDP socket and a TCP listener, driven by JSON lines. It needs only the standard library."""

import json
import socket
import sys
import threading
import time

IP_MTU_DISCOVER = 10
output = threading.Lock()


def parse(address):
    host, _, port = address.rpartition(":")
    return host, int(port)


def report(**event):
    with output:
        print(json.dumps(event), flush=True)


def receive():
    while True:
        data, (ip, port) = udp.recvfrom(65535)
        report(event="datagram", source=f"{ip}:{port}", text=data.decode().strip(), size=len(data))


def accept(listener):
    while True:
        link, (ip, _) = listener.accept()
        with link:
            link.sendall(ip.encode())


def send(to, texts, size=0, gap=0):
    for text in texts:
        udp.sendto(text.encode().ljust(size), parse(to))
        time.sleep(gap)


def dial(to, timeout):
    try:
        with socket.create_connection(parse(to), timeout) as link:
            report(event="dialled", seen_as=link.recv(100).decode())
    except OSError:
        report(event="dialled", seen_as="")


udp = socket.socket(type=socket.SOCK_DGRAM)
udp.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, 0)  # Routers may fragment.
udp.bind(parse(sys.argv[1]))
threading.Thread(target=receive, daemon=True).start()
if parse(sys.argv[1])[1]:
    listener = socket.create_server(parse(sys.argv[1]))
    threading.Thread(target=accept, args=[listener], daemon=True).start()
report(event="ready")
for line in sys.stdin:
    order = json.loads(line)
    {"send": send, "dial": dial}[order.pop("do")](**order)
