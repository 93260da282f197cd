"""Stand-ins for Python's and npm's registries, which serve real packages over TLS under the registries' own names.

It is a CONNECT proxy on loopback that answers every tunnel itself, and prints its port.

    registries.py CERTIFICATE KEY PYTHON_FILES_HOST NPM_FOLDER...
"""
import base64
import hashlib
import http.server
import importlib.metadata
import io
import json
import pathlib
import ssl
import sys
import tarfile
import zipfile

certificate, key, files_host, *npm_folders = sys.argv[1:]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(certificate, key)
pages = {}  # by path: a type, and a body in which HOST stands for the name that was asked


def add_wheel(name, modules):
    """Packs what Debian has installed of a package."""
    installed = importlib.metadata.distribution(name)
    top, stem = pathlib.Path(installed.locate_file("")), f"{name}-{installed.version}"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as wheel:
        for module in modules:
            for source in (top / module).rglob("*.py"):
                wheel.write(source, source.relative_to(top))
        wheel.writestr(f"{stem}.dist-info/METADATA", installed.read_text("METADATA"))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    file = f"{stem}-py3-none-any.whl"
    pages[f"/packages/{file}"] = "application/zip", packed.getvalue()
    pages[f"/simple/{name}/"] = "text/html", f'<!DOCTYPE html><a href="https://{files_host}/packages/{file}">{file}</a>'


def add_npm(folder):
    facts = json.loads((pathlib.Path(folder) / "package.json").read_text())
    name, version, packed = facts["name"], facts["version"], io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(folder, "package")
    path, digest = f"/{name}/-/{name}-{version}.tgz", hashlib.sha512(packed.getvalue()).digest()
    facts["dist"] = {"tarball": "https://HOST" + path, "integrity": "sha512-" + base64.b64encode(digest).decode()}
    pages[path] = "application/gzip", packed.getvalue()
    listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: facts}}
    pages["/" + name] = "application/json", json.dumps(listing)


class Registry(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Registry(tunnel, self.client_address, self.server)

    def do_GET(self):
        kind, body = pages.get(self.path, ("text/plain", b""))
        body = body.replace("HOST", self.headers["Host"]).encode() if isinstance(body, str) else body
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


add_wheel("attrs", ["attr", "attrs"])
for npm_folder in npm_folders:
    add_npm(npm_folder)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry)
print(server.server_port, flush=True)
server.serve_forever()
