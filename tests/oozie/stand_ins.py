"""Oozie and WebHDFS on loopback, following their documented APIs and refusing whatever else they are sent."""

import json
import posixpath
import re
import threading
from datetime import datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

FINAL = ("SUCCEEDED", "DONEWITHERROR", "KILLED", "FAILED")


class Refusal(Exception):
    pass


def oozie_error(code, message, status=400):
    return Refusal(
        status, b"<html>Error</html>", {"oozie-error-code": code, "oozie-error-message": f"{code}: {message}"}
    )


def hdfs_error(status, exception, message):
    return Refusal(status, {"RemoteException": {"exception": exception, "message": message}}, {})


def http_time(text):
    return format_datetime(datetime.fromisoformat(text), usegmt=True)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            reply = self.server.cluster.handle(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        except Refusal as refusal:
            reply = refusal.args
        if reply is None:  # The connection drops.
            return
        status, content, headers = reply
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class Cluster:
    def __init__(self):
        self.files, self.modes, self.folders = {}, {}, {"/"}
        self.jobs, self.changes, self.alerts = [], [], []
        self.before = self.after = lambda method, path, query: None
        """For tests to step in. `before` may raise a refusal; if `after` returns true, the reply is lost."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.cluster = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def handle(self, method, path, query, headers, body):
        self.before(method, path, query)
        if path == "/alerts":
            self.alerts.append(json.loads(body))
            reply = 204, b"", {}
        elif path.startswith("/oozie/v2/"):
            reply = self.oozie(method, path.removeprefix("/oozie/v2/"), query, headers, body)
        elif match := re.fullmatch("/(webhdfs/v1|datanode)(/.*)", path):
            if "user.name" not in query:
                raise hdfs_error(401, "SecurityException", "Failed to obtain user group information")
            serve = self.data_node if match[1] == "datanode" else self.name_node
            reply = serve(method, unquote(match[2]), query, headers, body, path)
        else:
            reply = 404, b"<html>Not found</html>", {}
        return None if self.after(method, path, query) else reply

    def make_folders(self, path):
        while path not in self.folders:
            self.folders.add(path)
            path = posixpath.dirname(path)

    def name_node(self, method, path, query, headers, body, url_path):
        operation = method, query.get("op")
        below = [name for name in (*self.files, *self.folders) if f"{name}/".startswith(f"{path}/")]
        if method != "GET" and "X-XSRF-HEADER" not in headers:
            raise Refusal(400, b"Missing Required Header for CSRF Vulnerability Protection", {})
        if operation == ("GET", "GETFILESTATUS"):
            if not below:
                raise hdfs_error(404, "FileNotFoundException", f"File does not exist: {path}")
            return 200, {"FileStatus": {"type": "FILE" if path in self.files else "DIRECTORY"}}, {}
        if operation == ("PUT", "CREATE") and not body:
            rest = "&".join(f"{key}={value}" for key, value in query.items())
            return 307, b"", {"Location": f"{self.url}{url_path.replace('webhdfs/v1', 'datanode', 1)}?{rest}"}
        if operation == ("PUT", "MKDIRS"):
            self.make_folders(path)
            return 200, {"boolean": True}, {}
        if operation == ("PUT", "RENAME"):
            target = query["destination"]
            target = f"{target}/{posixpath.basename(path)}" if target in self.folders else target
            possible = bool(below) and posixpath.dirname(target) in self.folders and target not in self.files
            for name in below if possible else ():
                self.move(name, target + name[len(path) :])
            return 200, {"boolean": possible}, {}
        if operation == ("DELETE", "DELETE") and query.get("recursive") == "true":
            for name in below:
                self.files.pop(name, None)
                self.folders.discard(name)
            return 200, {"boolean": bool(below)}, {}
        raise hdfs_error(400, "IllegalArgumentException", f"Invalid request: {operation}")

    def move(self, old, new):
        if old in self.files:
            self.files[new], self.modes[new] = self.files.pop(old), self.modes.pop(old)
        else:
            self.folders.remove(old)
            self.folders.add(new)

    def data_node(self, method, path, query, headers, body, _):
        if method != "PUT" or headers["content-type"] != "application/octet-stream" or "content-length" not in headers:
            raise hdfs_error(400, "IllegalArgumentException", "Data upload requests must have content-type set")
        if path in self.files and query.get("overwrite") != "true":
            raise hdfs_error(403, "FileAlreadyExistsException", path)
        self.make_folders(posixpath.dirname(path))
        self.files[path], self.modes[path] = body, query.get("permission", "644")
        return 201, b"", {}

    def add_job(self, name, path, user="etl", status="RUNNING", **more):
        id_ = f"{len(self.jobs):07}-240506120000123-oozie-oozi-C"
        job = {"coordJobId": id_, "coordJobName": name, "coordJobPath": path, "user": user, "status": status}
        self.jobs.append({**job, "actions": [], "conf": None, "nextMaterializedTime": None, **more})
        return self.jobs[-1]

    def oozie(self, method, resource, query, headers, body):
        if (method, resource) == ("GET", "jobs"):
            return 200, self.listing(query), {}
        if (method, resource) == ("POST", "jobs"):
            return 201, {"id": self.submit(query, headers, body)}, {}
        job = next((job for job in self.jobs if resource == f"job/{job['coordJobId']}"), None)
        if not job:
            raise oozie_error("E0604", f"Job does not exist [{resource}]")
        if method == "GET" and query.get("show") == "status":
            return 200, {"status": job["status"]}, {}
        if method == "GET":
            first = max(int(query.get("offset", 1)), 1) - 1
            page = job["actions"][first : first + int(query.get("len", 0))]
            return 200, {**job, "actions": page, "total": len(job["actions"])}, {}
        if query.get("action") not in ("kill", "suspend", "resume"):
            raise oozie_error("E0303", f"Invalid parameter value, [action] = [{query.get('action')}]")
        self.changes.append((query["action"], job["coordJobName"]))
        if job["status"] not in FINAL:
            job["status"] = {"kill": "KILLED", "suspend": "SUSPENDED", "resume": "RUNNING"}[query["action"]]
        for action in job["actions"] if job["status"] == "KILLED" else ():
            action["status"] = action["status"] if action["status"] in FINAL else "KILLED"
        return 200, b"", {}

    def listing(self, query):
        pairs = [pair.split("=") for pair in query.get("filter", "").split(";") if pair]
        if any(len(pair) != 2 or pair[0] != "name" for pair in pairs):
            raise oozie_error("E0420", "Invalid jobs filter")
        if query.get("jobtype") not in ("coord", "coordinator"):
            return {"total": 0, "offset": 1, "len": 50, "workflows": []}
        names = [name.lower() for _, name in pairs]
        jobs = [{**job, "actions": []} for job in self.jobs[::-1] if not names or job["coordJobName"].lower() in names]
        first, count = max(int(query.get("offset", 1)), 1), int(query.get("len", 50))
        return {"total": len(jobs), "offset": first, "len": count, "coordinatorjobs": jobs[first - 1 :][:count]}

    def submit(self, query, headers, body):
        if headers["content-type"].split(";")[0] != "application/xml":
            raise oozie_error("E0300", "Invalid content-type")
        given = {entry.findtext("name"): entry.findtext("value") for entry in ElementTree.fromstring(body)}
        if "user.name" not in given:
            raise oozie_error("E0401", "Missing configuration property [user.name]")
        path = given["oozie.coord.application.path"]
        if (content := self.files.get(re.sub(r"^\w+://[^/]*", "", path))) is None:
            raise oozie_error("E0307", f"Runtime error [App file [{path}] does not exist]")
        app = ElementTree.fromstring(content)
        name = re.sub(r"\$\{(\w+)\}", lambda match: given[match[1]], app.get("name"))
        if query.get("action") == "dryrun":
            return content.decode()
        self.changes.append(("start", name))
        more = {"conf": body.decode(), "start": app.get("start"), "properties": given}
        return self.add_job(name, path, query["user.name"], **more)["coordJobId"]
