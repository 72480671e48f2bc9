"""A real Kafka broker and real Debezium. `./dev peers` fetches them and leaves their class path in build/."""

import subprocess
import uuid

from tests.support.site import ROOT, accepts, free_port, wait_for

CLASS_PATH = ROOT / "build" / "peers.classpath"


def java(*words):
    return ["java", "-Djava.net.preferIPv4Stack=true", "-cp", CLASS_PATH.read_text(), *map(str, words)]


def write_properties(file, settings):
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return file


class Kafka:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        port, controller = free_port(), free_port()
        self.address = f"127.0.0.1:{port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "log.dirs": folder / "data",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
        }
        file = write_properties(folder / "kafka.properties", settings)
        subprocess.run(
            java("kafka.tools.StorageTool", "format", "-t", uuid.uuid4().hex[:21] + "A", "-c", file),
            check=True,
            capture_output=True,
        )
        with (folder / "kafka.log").open("w") as log:
            self.process = subprocess.Popen(java("-Xmx1g", "kafka.Kafka", file), stdout=log, stderr=log)
        wait_for(lambda: accepts(port), f"Kafka in {folder}")

    def close(self):
        self.process.kill()
        self.process.wait()


class Debezium:
    """Reads an existing publication. `sink` is as Capture.java says."""

    def __init__(self, folder, postgres, publication, slot, sink, **more):
        settings = {
            "sink": sink,
            "name": slot,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "database.hostname": "127.0.0.1",
            "database.port": postgres.server.port,
            "database.user": "app",
            "database.password": "sesame",
            "database.dbname": postgres.name,
            "topic.prefix": "shop",
            "plugin.name": "pgoutput",
            "slot.name": slot,
            "publication.name": publication,
            "publication.autocreate.mode": "disabled",
            "decimal.handling.mode": "string",
            "converter.schemas.enable": "false",
            "skipped.operations": "none",
        } | {name.replace("_", "."): value for name, value in more.items()}
        self.out = folder / f"{slot}.out"
        file = write_properties(folder / f"{slot}.properties", settings)
        with self.out.open("w") as out, (folder / f"{slot}.err").open("w") as err:
            self.process = subprocess.Popen(
                java("-Xmx2g", ROOT / "tests" / "peers" / "Capture.java", file), stdout=out, stderr=err
            )

    def lines(self):
        assert self.process.poll() is None, f"Debezium has ended; see {self.out.with_suffix('.err')}"
        return self.out.read_text().split("\n")[:-1]

    def close(self):
        self.process.kill()
        self.process.wait()
