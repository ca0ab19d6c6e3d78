"""Drives headless Firefox through WebDriver BiDi, which it speaks itself. Playwright needs a patched build."""

import json
import re
import time
from contextlib import contextmanager
from itertools import count

from watchdog import watched_process
from websockets.sync.client import connect

ENTER = "\ue007"
TAB = "\ue004"
_PATIENCE = 30
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


@contextmanager
def started(program, profile):
    """A Firefox with a new profile in this folder, which can look up no host."""
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    log = profile / "output.log"
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with log.open("w") as output, watched_process(command, stdout=output, stderr=output) as process:
        try:
            address = _eventually(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()), 2 * _PATIENCE)
            assert address, log.read_text()
            with connect(f"{address[1]}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


def _eventually(find, seconds=_PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := find()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


class Tab:
    """One tab. `troubles` gathers its scripts' errors and the dialogs that it has opened."""

    def __init__(self, socket):
        self.troubles = []
        self._socket = socket
        self._ids = count()
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(2 * _PATIENCE)))["type"] == "event":
            if message["params"].get("level", "error") == "error":
                self.troubles.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, path, width=1360):
        self._call("browsingContext.setViewport", context=self._context, viewport={"width": width, "height": 800})
        self._call("browsingContext.navigate", context=self._context, url=path.as_uri(), wait="complete")

    def evaluate(self, expression):
        target = {"context": self._context}
        found = self._call(
            "script.evaluate", expression=f"JSON.stringify({expression})", target=target, awaitPromise=False
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def each(self, selector, expression):
        """The value of an expression over `one`, for each element that a selector finds and that is shown."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})].filter((one) => one.checkVisibility())"
        return self.evaluate(f"{elements}.map((one) => {expression})")

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "one.innerText ?? one.textContent")]

    def wait_for(self, selector, start):
        """Waits until the text of the first such element starts like this."""
        is_there = _eventually(lambda: "".join(self.texts(selector)[:1]).startswith(start))
        assert is_there, self.texts(selector)

    def box(self, selector):
        return self.each(selector, "one.getBoundingClientRect()")[0]

    def click(self, selector, drag_down=0):
        self.each(selector, "one.closest('svg') || one.scrollIntoView({ block: 'nearest' }) || null")
        box = self.box(selector)
        x = int(box["x"] + box["width"] / 2)
        y = int(box["y"] + box["height"] / 2)
        actions = [{"type": "pointerMove", "x": x, "y": y}, {"type": "pointerDown", "button": 0}]
        if drag_down:
            actions.append({"type": "pointerMove", "x": x, "y": y + drag_down, "duration": 100})
        self._act("pointer", [*actions, {"type": "pointerUp", "button": 0}])

    def press(self, keys):
        self._act("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def fill(self, selector, keys):
        self.click(selector)
        self.each(selector, "one.select() || null")
        self.press(keys)

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])
