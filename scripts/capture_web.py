"""Make docs/web.png again, in a network that has only loopback:

    .venv/bin/python tests/support/offline.py .venv/bin/python -m scripts.capture_web

Chromium looks at the real `linx web` during a real run. Only the agent is scripted.
"""

import base64
import contextlib
import tempfile
from pathlib import Path

from tests.support.cli import ROOT, Linx
from tests.support.web import WebServer, chromium
from tests.support.web_runs import ShopNight

SHEET = """
<body style="margin:0"><div style="display:flex;gap:16px;width:max-content;padding:1px">{}</div>
"""
PHONE = '<img style="border-radius:18px;outline:1px solid #8886" src="data:image/png;base64,{}">'


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        cli = Linx(Path(folder))
        with contextlib.closing(ShopNight(cli, engine="agent")) as night:
            server = WebServer(cli)
            try:
                night.detach()
                light, dark = browser.open(server.address), browser.open(server.address, dark=True)
                light.get_by_role("link", name="waits for you").click()
                light.wait_for_selector("#at-work .glimpse")
                shots = [light.screenshot()]
                light.get_by_role("button", name="Allow", exact=True).click()
                dark.goto(f"{light.url}/task?id=coupon")
                dark.get_by_text("The table is there.").wait_for()
                shots.append(dark.screenshot())
                night.go.touch()
                light.get_by_role("link", name="Review the work").click()
                light.wait_for_selector("#review-total")
                shots.append(light.screenshot())
            finally:
                server.stop()
        sheet = browser.open("about:blank", width=1280)
        phones = (PHONE.format(base64.b64encode(shot).decode()) for shot in shots)
        sheet.set_content(SHEET.format("".join(phones)))
        sheet.locator("div").screenshot(path=ROOT / "docs" / "web.png", omit_background=True)


if __name__ == "__main__":
    main()
