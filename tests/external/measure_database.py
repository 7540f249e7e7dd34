"""Prints how many calls a second PostgreSQL takes, with pgbench in place of ten replicas.

It runs the ledger's own schema and append statement, and reads nothing back.

    source tests/external/env.sh && python tests/external/measure_database.py
"""

import os
import re

from harness.postgres import start_postgres
from harness.process import REPOSITORY, output_of

REPLICAS, SECONDS = 10, 10
# What each gathers in 25 ms at 10,000 calls a second, and the size of one.
CALLS_PER_ROW, CALL_BYTES = 250, 203
SOURCE = REPOSITORY / "store/src/database"


def append_script() -> str:
    [statement] = re.findall(r'APPEND_SPOOLED: &str = "([^"]*)"', (SOURCE / "rows.rs").read_text())
    for number, name in enumerate(["client_id", "sent", "next", "until", "records"], 1):
        statement = statement.replace(f"${number}", f":{name}")
    return f"\\set next :sent + 1\n{statement};\n\\set sent :next\n"


def main() -> None:
    with start_postgres() as postgres:
        database, script = postgres.new_database(), postgres.folder / "append.sql"
        postgres.sql(database, (SOURCE / "1.sql").read_text())
        postgres.sql(
            database,
            "INSERT INTO holdgate_replicas (id, folder, whole_until) "
            f"SELECT generate_series(0, {REPLICAS - 1}), '', 0",
        )
        script.write_text(append_script())
        records = "\\x" + os.urandom(CALLS_PER_ROW * CALL_BYTES).hex()
        options = f"-n -M prepared -c {REPLICAS} -T {SECONDS} -D sent=0 -D until=0".split()
        options += ["-D", f"records={records}", "-f", str(script), postgres.url(database)]
        [rows] = re.findall(r"tps = ([\d.]+)", output_of(postgres.programs / "pgbench", *options))
        stored = int(postgres.sql(database, "SELECT log_end FROM holdgate_ledger")) // CALL_BYTES
        print(f"{float(rows) * CALLS_PER_ROW:,.0f} calls a second; {stored:,} are in the log")


if __name__ == "__main__":
    main()
