"""Remote inputs: servers on loopback that misbehave, a real S3 server, and the real hub."""

import contextlib
import io
import itertools
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import hf_hub_download
from server import Answer, Server

WEIGHTS = {"w": np.random.default_rng(0).random((3000, 1000), np.float32)}
FILE = safetensors.numpy.save(WEIGHTS)
SECRET = "s3cr3t-t0ken"


@pytest.fixture
def serve(sh, monkeypatch):
    """Starts servers, with none of this machine's own credentials or proxies at hand."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_", "HUGGING")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("TENSORCTL_TIMEOUT", "0.5")
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(*args, **options))


def files(contents):
    def answer(request):
        data = contents.get(request.file_path)
        return Answer(404) if data is None else request.ranged(data)

    return answer


def require_copy(sh, url):
    sh(f"timeout 60 tensorctl convert '{url}' -f -o copy.safetensors")
    assert Path("copy.safetensors").read_bytes() == FILE


def require_refusal(sh, url, words, output="out.safetensors"):
    message = sh.refusal(f"timeout 60 tensorctl convert '{url}' -o {output}")
    assert words in message
    assert SECRET not in message
    assert not Path(output).exists()


def every(period, fault):
    count = itertools.count(1)
    return lambda request: fault(request) if next(count) % period == 0 else request.ranged(FILE)


def changed(answer, **changes):
    return Answer(**{**vars(answer), **changes})


def whole_with_drops():
    cuts = iter([100_000, 5_000_000])
    return lambda _: Answer(200, FILE, {"ETag": '"1"'}, next(cuts, None))


RECOVERABLE = {
    "no ranges": lambda: lambda _: Answer(200, FILE),
    "no ranges, and drops": whole_with_drops,
    "a range as 200": lambda: lambda request: changed(request.ranged(FILE), status=200),
    "429": lambda: every(5, lambda _: Answer(429, b"slow down", {"Retry-After": 1})),
    "503": lambda: every(3, lambda _: Answer(503)),
    "drops": lambda: lambda request: changed(request.ranged(FILE), drop_after=300_000),
    "stalls": lambda: every(4, lambda r: changed(r.ranged(FILE), drop_after=9, stalls=True)),
    "short replies": lambda: lambda request: request.ranged(FILE, 50_000),
}


@pytest.mark.parametrize("fault", RECOVERABLE)
def test_faults_that_pass(sh, serve, fault):
    require_copy(sh, serve(RECOVERABLE[fault]()).url + "/m.safetensors")


def with_headers(request, **headers):
    answer = request.ranged(FILE)
    return changed(answer, headers={**answer.headers, **headers})


LASTING = {
    "status 500": lambda: lambda _: Answer(500),
    "status 429": lambda: lambda _: Answer(429, headers={"Retry-After": 86400}),
    "breaks off": lambda: lambda request: changed(request.ranged(FILE), drop_after=10),
    "stalls": lambda: lambda request: changed(request.ranged(FILE), drop_after=0, stalls=True),
    "changed while": lambda: every(4, lambda request: with_headers(request, ETag='"2"')),
    "changed while it": lambda: every(4, lambda request: request.ranged(FILE + b"more")),
    "other bytes": lambda: every(
        3, lambda r: with_headers(r, **{"Content-Range": f"bytes 1-9/{len(FILE)}"})
    ),
    "compresses": lambda: lambda request: with_headers(request, **{"Content-Encoding": "gzip"}),
    "redirects more": lambda: lambda request: Answer(302, headers={"Location": request.path}),
    "less secure": lambda: lambda _: Answer(302, headers={"Location": "file:///m.safetensors"}),
    "no such file": lambda: lambda _: Answer(404, SECRET.encode()),
    "signed link": lambda: lambda _: Answer(403),
}


@pytest.mark.parametrize("words", LASTING)
def test_faults_that_last(sh, serve, words):
    require_refusal(sh, f"{serve(LASTING[words]()).url}/m.safetensors?sig={SECRET}", words)


def test_certificates_are_verified(sh, serve, monkeypatch):
    sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate.pem", "key.pem")
    url = serve(files({"/m.safetensors": FILE}), tls=tls).url + "/m.safetensors"
    require_refusal(sh, url, "not trusted")
    monkeypatch.setenv("SSL_CERT_FILE", "certificate.pem")
    monkeypatch.setenv("TENSORCTL_TIMEOUT", "30")
    require_copy(sh, url)


def test_only_what_is_needed_is_fetched(sh, serve):
    rng = np.random.default_rng(1)
    tensors = {f"big{i}": rng.random((1000, 1000), np.float32) for i in range(6)}
    tensors |= {f"small{i:03}": rng.random(1000, np.float32) for i in range(500)}
    server = serve(files({"/m.safetensors": safetensors.numpy.save(tensors)}))
    url = server.url + "/m.safetensors"

    def cost(command):
        server.requests.clear()
        server.sizes.clear()
        return sh(f"TMPDIR=/none tensorctl {command}"), len(server.requests), sum(server.sizes)

    assert cost(f"inspect {url}")[1:] == (1, 65536)
    for selection, expected in [
        ("-t big2", tensors["big2"]),
        ("-t big4 --slice 100:110", tensors["big4"][100:110]),
    ]:
        data, _, size = cost(f"convert {url} {selection} --format raw")
        assert data == expected.tobytes()
        assert size <= expected.nbytes + 65536
    assert cost(f"convert {url} -t 'small*'")[1] < 10
    data, _, size = cost(f"convert {url} --format safetensors")
    assert size == len(data)
    assert sh(f"tensorctl eval 'all(a == b)' a={url}::big1 b={url}::big1 --format csv") == b"1\n"


def test_queries_stay_out_of_reports(sh, serve):
    def npy_for(request):
        file = io.BytesIO()
        np.save(file, np.array([len(request.path)]))
        return request.ranged(file.getvalue())

    url = f"{serve(npy_for).url}/x.npy?{SECRET}"
    Path("list").write_text(url + "\n")
    for line in [
        f"inspect '{url}' --json",
        "inspect --files-from list --json",
        f"convert '{url}' --dry-run",
    ]:
        assert b"x.npy" in (report := sh(f"tensorctl {line} 2>&1"))
        assert SECRET.encode() not in report
    assert sh(f"tensorctl eval 'b - a' 'a={url}' 'b={url}xyz' --format csv") == b"3\n"
    assert "only read" in sh.refusal(f"tensorctl convert '{url}' -o '{url}'")


def index_of(shards):
    return json.dumps({"metadata": {}, "weight_map": shards}).encode()


def test_no_file_leads_to_another_place(sh, serve):
    other = serve(files({"/m.safetensors": FILE}))
    Path("m.index.json").write_bytes(index_of({"w": f"{other.url}/m.safetensors"}))
    require_refusal(sh, "m.index.json", "missing")
    Path("local.safetensors").write_bytes(FILE)
    for name in [
        f"{other.url}/m.safetensors",
        os.path.abspath("local.safetensors"),
        "../m.safetensors",
    ]:
        server = serve(files({"/d/m.index.json": index_of({"w": name})}))
        require_refusal(sh, server.url + "/d/m.index.json", "", "out/")
    assert not other.requests
    odd = {
        "/d/m.index.json": index_of({"w": "a?b #%41.safetensors"}),
        "/d/a?b #%41.safetensors": FILE,
    }
    require_copy(sh, serve(files(odd)).url + "/d/m.index.json")


COMMIT = "ab" * 20


class Hub:
    """One private repository, whose files are behind links that expire."""

    def __init__(self, serve, contents):
        self.contents, self.uses = contents, {}
        self.storage, self.server = serve(self.stored), serve(self.answer)

    def stored(self, request):
        self.uses[request.path] = self.uses.get(request.path, 0) + 1
        if self.uses[request.path] > 3:
            return Answer(403)
        return request.ranged(self.contents[request.file_path[1:]])

    def answer(self, request):
        path = request.file_path
        if "/gated/" in path:
            return Answer(403, headers={"X-Error-Code": "GatedRepo", "X-Error-Message": SECRET})
        if "/org/model/" not in path or request.headers["Authorization"] != f"Bearer {SECRET}":
            return Answer(401)
        if path.startswith("/api/"):
            page = int(request.path.partition("page=")[2] or 0)
            entry = {"type": "file", "path": list(self.contents)[page], "size": 1}
            link = f'<{self.server.url}{path}?page={page + 1}>; rel="next"'
            more = {"Link": link} if page + 1 < len(self.contents) else {}
            return Answer(200, json.dumps([entry]).encode(), more)
        revision, _, name = path.partition("/resolve/")[2].partition("/")
        if revision not in ("main", COMMIT):
            return Answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if name not in self.contents:
            return Answer(404, headers={"X-Error-Code": "EntryNotFound"})
        link = f"{self.storage.url}/{name}?signature={len(self.server.requests)}"
        return Answer(302, headers={"X-Repo-Commit": COMMIT, "Location": link})


def test_a_repository_is_a_folder(sh, serve, monkeypatch):
    hub = Hub(
        serve,
        {
            "config.json": b'{"dtype": "float32"}',
            ".gitattributes": b"",
            "model.safetensors.index.json": index_of({"w": "a.safetensors", "v": "b.safetensors"}),
            "a.safetensors": FILE,
            "b.safetensors": safetensors.numpy.save({"v": np.float32([1.5])}),
            "pytorch_model.bin": b"a twin, which is not read",
        },
    )
    monkeypatch.setenv("HF_ENDPOINT", hub.server.url)
    require_refusal(sh, "hf://org/model", "private; check the name, or set HF_TOKEN")
    Path(".cache/huggingface").mkdir(parents=True)
    Path(".cache/huggingface/token").write_text(SECRET + "\r\n")
    hub.server.requests.clear()
    notes = sh("tensorctl convert hf://org/model --dtype f16 -o out/ 2>&1")
    assert b".gitattributes" not in notes
    assert sorted(os.listdir("out")) == [".gitattributes", "config.json", "model.safetensors"]
    assert json.loads(Path("out/config.json").read_text()) == {"dtype": "float16"}
    loaded = safetensors.numpy.load_file("out/model.safetensors")
    np.testing.assert_array_equal(loaded["w"], WEIGHTS["w"].astype(np.float16))
    reads = [
        path for method, path, _ in hub.server.requests if method == "GET" and "resolve" in path
    ]
    assert all(f"/resolve/{COMMIT}/" in path for path in reads)
    require_copy(sh, "hf://org/model@main/a.safetensors")
    assert SECRET not in str(hub.storage.requests)

    require_refusal(sh, "hf://org/gated", "gated")
    require_refusal(sh, "hf://org/absent", "no such repository")
    require_refusal(sh, "hf://org/model@v9/a.safetensors", "no such revision")
    require_refusal(sh, "hf://org/model/c.safetensors", "no such file")
    require_refusal(sh, "hf://gpt2", "OWNER/NAME")
    hub.contents["../escaped.json"] = b"{}"
    require_refusal(sh, "hf://org/model", "../escaped.json", "other/")
    assert not Path("escaped.json").exists()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    require_refusal(sh, "hf://org/model", "HF_HUB_OFFLINE")


@pytest.mark.parametrize("without_range", ["a free link", "a dead link", "a refusal", "the file"])
def test_links_that_are_signed_for_one_range(sh, serve, without_range):
    refused = []

    def stored(request):
        if request.path.partition("?")[2] in ("free", request.headers["Range"]):
            return request.ranged(FILE, 200_000)
        refused.append(request.path)
        return Answer(403)

    def link(query):
        return Answer(302, headers={"Location": f"{storage.url}/m?{query}"})

    def answer(request):
        if "Range" in request.headers:
            return link(request.headers["Range"])
        return {
            "a free link": link("free"),
            "a dead link": link("dead"),
            "a refusal": Answer(400),
            "the file": Answer(200, FILE),
        }[without_range]

    storage = serve(stored)
    server = serve(answer)
    require_copy(sh, server.url + "/m.safetensors")
    # Each of the 8 connections may try each way once.
    assert len(refused) <= 16
    if without_range == "a free link":
        assert len(server.requests) < len(storage.requests) / 2


def test_an_old_libcurl_is_not_asked_to_sign(sh, serve, monkeypatch, root):
    imports = (root / "lib/src/store/remote/curl.h").read_text()
    others = set(re.findall(r"library, (curl_\w+)", imports)) - {"curl_version_info"}
    Path("old.c").write_text(
        'struct { int age; const char* text; unsigned number; } info = {0, "7.81.0", 0x075100};'
        "void* curl_version_info(int age) { return &info; }"
        + "".join(f"void* {name}(void) {{ return 0; }}" for name in others)
    )
    sh("cc -shared -fPIC old.c -o libcurl.so.4")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(files({})).url)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", SECRET)
    require_refusal(sh, "s3://bucket/m.safetensors", "libcurl 7.81.0 cannot sign")


def test_s3_secrets_follow_no_redirect(sh, serve, monkeypatch):
    other = serve(files({"/m.safetensors": FILE}))

    def answer(request):
        if "/eu-west-1/" not in request.headers["Authorization"]:
            return Answer(301, headers={"x-amz-bucket-region": "eu-west-1"})
        if "list-type" in request.path:
            return Answer(200, b"<ListBucketResult><Key>d/../../x.json</Key></ListBucketResult>")
        return Answer(307, headers={"Location": f"{other.url}/m.safetensors"})

    server = serve(answer)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.setenv(f"AWS_{name}", SECRET)
    require_copy(sh, "s3://bucket/m.safetensors")
    assert server.requests[-1][2]["x-amz-security-token"] == SECRET
    assert SECRET not in str(other.requests)
    assert "amz" not in str(other.requests).lower()
    require_refusal(sh, "s3://bucket/d/", "../x.json", "out/")


@pytest.mark.skipif(not os.environ.get("TENSORCTL_CONDA_ENV"), reason="rclone is not installed")
def test_a_real_s3_server(sh, serve, monkeypatch):
    folder = Path("root/bucket/run 1+(a)=b")
    folder.mkdir(parents=True)
    names = [f"t{i}" for i in range(1100)] + ["a&b <c>", "100%41", "权重?#", "it's"]
    for value, name in enumerate(names):
        np.save(folder / f"{name}.npy", np.array([value]))
    Path("root/bucket/m.safetensors").write_bytes(FILE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    rclone = Path(os.environ["TENSORCTL_CONDA_ENV"], "bin/rclone")
    options = (
        f"serve s3 root --addr 127.0.0.1:{port} --auth-key testkey,{SECRET} --config /dev/null"
    )
    with subprocess.Popen([rclone, *options.split()], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            monkeypatch.setenv("TENSORCTL_TIMEOUT", "30")
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
            require_refusal(sh, "s3://bucket/m.safetensors", "no AWS keys")
            Path(".aws").mkdir()
            Path(".aws/credentials").write_text(
                "[default]\naws_access_key_id=testkey\naws_secret_access_key=wrong\n"
                f"[ work ]\r\naws_access_key_id = testkey\r\naws_secret_access_key = {SECRET}\r\n"
            )
            require_refusal(sh, "s3://bucket/m.safetensors", "check the name, the AWS keys")
            monkeypatch.setenv("AWS_PROFILE", "work")
            require_copy(sh, "s3://bucket/m.safetensors")
            report = sh(f"tensorctl diff 's3://bucket/{folder.name}' '{folder}'")
            assert report.startswith(b"1,104 tensors: 1104 equal")
            require_refusal(sh, "s3://bucket/absent", "no such")
        finally:
            server.kill()


@contextlib.contextmanager
def counting_tunnel(host):
    """A proxy on loopback to that one host. It yields its URL and the sizes that came back."""
    sizes = []

    def pump(source, sink, counted):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                counted.append(len(data))
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def connect(client):
        target = client.recv(4096).split()[1].decode().removesuffix(":443")
        # The hub keeps its large files on hosts of its own.
        with client:
            if target == host or target.endswith(".hf.co"):
                with socket.create_connection((target, 443)) as remote:
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                    threading.Thread(target=pump, args=[client, remote, []], daemon=True).start()
                    pump(remote, client, sizes)

    def accept(listener):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=connect, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", sizes


def test_the_real_hub(sh):
    local = hf_hub_download("openai-community/gpt2", "model.safetensors")
    url = "hf://openai-community/gpt2/model.safetensors"
    with counting_tunnel("huggingface.co") as (proxy, sizes):
        for command, own_bytes, room in [
            ("inspect {}", 0, 1 << 20),
            ("convert {} -t h.5.mlp.c_fc.weight", 768 * 3072 * 4, 2 << 20),
            ("convert {} -t wte.weight --slice 1000:1500", 500 * 768 * 4, 2 << 20),
        ]:
            sizes.clear()
            fetched = sh(f"https_proxy={proxy} no_proxy= tensorctl {command.format(url)}")
            assert fetched == sh(f"tensorctl {command.format(local)}")
            print(f"{command}: {sum(sizes) - own_bytes} bytes more than its own")
            assert own_bytes < sum(sizes) < own_bytes + room
    cast = "ulimit -d 262144; TMPDIR=/none tensorctl convert {} --dtype bf16 | sha256sum"
    assert sh(cast.format(url)) == sh(cast.format(local))
