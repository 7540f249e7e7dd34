"""A real PostgreSQL on loopback that takes only TLS and a password."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.process import PATIENCE_SECONDS, output_of, required_path, wait_for

PASSWORD = "database-2c7e91b04f6a58d3"
# PostgreSQL refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def write_certificate(folder: Path) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "postgres")])
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    period = now - timedelta(days=1), now + timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, *period)
    certificate = draft.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "server.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "server.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    (folder / "server.key").chmod(0o600)


class Postgres:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self.programs = required_path("HOLDGATE_POSTGRES_CACHE") / "postgres" / "bin"
        write_certificate(folder)
        (folder / "password").write_text(PASSWORD)
        (folder / "hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        if OWNER:
            for path in [folder, *folder.iterdir()]:
                shutil.chown(path, OWNER)
        options = "--username holdgate --pwfile password --no-locale --no-sync --pgdata data"
        made = self.spawn("initdb", *options.split()).wait(PATIENCE_SECONDS)
        assert made == 0, self.log()

    def spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        command: list[Any] = [self.programs / program, *arguments]
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.folder, env={"TZ": "GMT"}, user=OWNER, stdout=log, stderr=log
            )

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self) -> None:
        if self.process:
            return
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "hba_file": self.folder / "hba.conf",
            "ssl": "on",
            "ssl_cert_file": self.folder / "server.crt",
            "ssl_key_file": self.folder / "server.key",
        }
        starts = self.log().count("ready to accept connections")
        flags = (f"--{name}={value}" for name, value in settings.items())
        process = self.process = self.spawn("postgres", "-D", "data", *flags)

        def is_ready() -> bool:
            assert process.poll() is None, self.log()
            return self.log().count("ready to accept connections") > starts

        wait_for("PostgreSQL to start", is_ready)

    def crash(self) -> None:
        """An immediate shutdown, so the next start has to recover from the write-ahead log."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE_SECONDS)
            self.process = None

    @contextmanager
    def down(self) -> Iterator[None]:
        self.crash()
        try:
            yield
        finally:
            self.start()

    def url(self, database: str, port: int | None = None) -> str:
        tls = f"sslmode=verify-full&sslrootcert={self.folder / 'server.crt'}"
        return f"postgres://holdgate:{PASSWORD}@127.0.0.1:{port or self.port}/{database}?{tls}"

    def sql(self, database: str, statement: str) -> str:
        psql = self.programs / "psql"
        return output_of(psql, "-XAtc", statement, self.url(database)).strip()

    def new_database(self, template: str = "template1") -> str:
        name = f"test_{uuid.uuid4().hex}"
        self.sql("postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
        return name


@contextmanager
def start_postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="holdgate-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.crash()
