"""Puts the checkout's protocol into the package as descriptors, which suit any version of Protobuf."""

from pathlib import Path

from grpc_tools import protoc
from setuptools import setup
from setuptools.command.build_py import build_py

PROTO = Path(__file__).resolve().parents[2] / "proto"


class BuildWithProtocol(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        output = f"--descriptor_set_out={self.build_lib}/dbenterprise/protocol.pb"
        if protoc.main(["protoc", f"-I{PROTO}", "--include_imports", output, "dbenterprise/v1/replication.proto"]):
            raise RuntimeError("install this from a whole checkout, which has proto/")


setup(cmdclass={"build_py": BuildWithProtocol})
