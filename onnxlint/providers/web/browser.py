"""Find Chromium or Chrome, and start it without a window."""

import os
import shutil
import sys
from pathlib import Path

from onnxlint.errors import SetupError
from onnxlint.text import quote

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# Their installers put nothing on the PATH.
_USUAL_PLACES = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
)
_FLAGS = (
    "--headless=new",
    "--enable-unsafe-webgpu",
    "--no-first-run",
    "--no-proxy-server",
    "--use-mock-keychain",
    # It is to talk to nothing but our page.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def find_browser(chosen: str | None) -> str:
    for name in [chosen] if chosen else (*_NAMES, *_USUAL_PLACES):
        if found := shutil.which(name):
            return found
    if chosen:
        raise SetupError(f"there is no browser at {quote(chosen)}")
    raise SetupError(
        "WebGPU needs Chromium or Chrome; install one, and put it on the PATH or name it with --browser"
    )


def browser_command(browser: str, profile: Path, address: str) -> list[str]:
    flags = [*_FLAGS, f"--user-data-dir={profile}"]
    if sys.platform == "linux":
        flags.append("--enable-features=Vulkan")
        if not Path("/dev/dri").exists():
            flags.append("--use-webgpu-adapter=swiftshader")
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # it does not start as root otherwise, as in most containers
    return [browser, *flags, address]
