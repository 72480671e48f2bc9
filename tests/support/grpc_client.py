"""A client made from the .proto files alone, with gRPC's default limits."""

import atexit
import functools
import importlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import grpc

PROTO = Path(__file__).resolve().parents[2] / "proto"


@functools.cache
def generated():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", f"--python_out={folder}"]
    subprocess.run([*protoc, *PROTO.rglob("*.proto")], check=True)
    Path(folder, "dbenterprise/__init__.py").touch()  # Or the installed client would be found instead.
    sys.path.insert(0, folder)
    return "dbenterprise.v1"


def messages(name="replication"):
    return importlib.import_module(f"{generated()}.{name}_pb2")


class Client:
    def __init__(self, port, key, own_connection=False):
        self.pb = messages()
        self.channel = grpc.insecure_channel(
            f"127.0.0.1:{port}",
            options=[("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", int(own_connection))],
        )
        self.metadata = [("authorization", f"Bearer {key}")] if key else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def call(self, name, **fields):
        method = self.pb.DESCRIPTOR.services_by_name["Replication"].methods_by_name[name]
        request, response = (descriptor._concrete_class for descriptor in (method.input_type, method.output_type))
        kind = self.channel.unary_stream if name in ("Layouts", "Extract", "Follow") else self.channel.unary_unary
        stub = kind(f"/dbenterprise.v1.Replication/{name}", request.SerializeToString, response.FromString)
        return stub(request(**fields), metadata=self.metadata, timeout=120)

    def deliveries(self, source, **fields):
        """From the earliest audit to all that is committed."""
        until = self.call("Barrier", source=source).location
        return self.call("Follow", source=source, origin="ORIGIN_EARLIEST", until=until, **fields)

    def updates(self, source):
        return [update for message in self.deliveries(source) for update in message.updates]
