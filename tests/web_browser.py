"""Helpers of the browser tests."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest
import waitress
from axe_playwright_python.sync_playwright import Axe

PHONE = {"viewport": {"width": 375, "height": 800}, "color_scheme": "dark"}


def require_program(*names):
    """Return the path of the first installed program. Without any, skip the test, or fail it in CI."""
    search_path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    executable = next(filter(None, (shutil.which(name, path=search_path) for name in names)), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {names[0]} on PATH.")
    return executable


@contextmanager
def run_server(app):
    channels = {}
    server = waitress.create_server(app, channels, host="127.0.0.1", port=0)
    loop = threading.Thread(target=server.run, daemon=True)
    loop.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(channels))
        loop.join()


def find_serious_violations(page):
    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
