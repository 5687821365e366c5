"""Headless Chromium, kept from every host but those that a test names."""

import contextlib
import os

from playwright.sync_api import sync_playwright

PROGRAM = os.environ.get("CHROMIUM", "/usr/bin/chromium")

_CHATTY_FEATURES = (
    *("WebRtcHideLocalIpsWithMdns", "MediaRouter", "DialMediaRouteProvider", "Translate"),
    *("OptimizationHints", "AutofillServerCommunication", "NetworkTimeServiceQuerying"),
)


@contextlib.contextmanager
def chromium(*flags, hosts=(), program=PROGRAM):
    """No name resolves but `localhost`, and WebRTC announces none by multicast."""
    allowed = "".join(f", EXCLUDE {host}" for host in ("localhost", "127.0.0.1", *hosts))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            args=[
                f"--host-resolver-rules=MAP * ~NOTFOUND{allowed}",
                f"--disable-features={','.join(_CHATTY_FEATURES)}",
                "--no-proxy-server",
                "--allow-loopback-in-peer-connection",
                *flags,
            ],
        )
        try:
            yield browser
        finally:
            browser.close()


_HELPERS = """async (url) => {
  Object.assign(globalThis, await import(`${url}/netmesh.js`));
  globalThis.failure = (promise) =>
    promise.then(() => null, ({ code, mayHaveRun }) => [code, mayHaveRun]);
  globalThis.until = (client, test) => new Promise((resolve) => {
    const look = () => test(client) && resolve();
    client.addEventListener("statechange", look);
    look();
  });
}"""


def open_page(context, url, page_url=None):
    """Its globals are the client's exports, `failure(promise)` and `until(client, test)`."""
    page = context.new_page()
    page.goto(page_url or f"{url}/netmesh.js")
    page.evaluate(_HELPERS, url)
    return page
