"""The data source on two executor processes, held to one machine's answer. `cargo xtask spark` runs it."""

import csv
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyspark
import pytest
from pyspark.sql import DataFrame, SparkSession

import cursorx_spark

CURSORX = shutil.which(os.environ.get("CURSORX_BIN", "cursorx")) or "cursorx"
ORDERS = [(n // 97, f"item {n % 7}", n * 7919 % 1000) for n in range(200_000)]
FIELDS = "Client long, Item string, Amount long"
WHOLE_SEGMENT = "=file(path).cursor@b(;k:n)"


def evaluate(expression: str, **parameters: Path) -> list[list[str]]:
    command = [CURSORX, "eval", expression, *(f"{name}={value}" for name, value in parameters.items())]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()[1:]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("orders")
    with (folder / "orders.csv").open("w", newline="") as text:
        csv.writer(text).writerows([("Client", "Item", "Amount"), *ORDERS])
    for name in ["orders.btx", "orders.ctx"]:
        evaluate("file(to).export(file(text).cursor@tc();Client)", to=folder / name, text=folder / "orders.csv")
    return folder


@pytest.fixture(scope="module")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    # Executors are started from SPARK_HOME and work in it, so they get one that is ours to write in.
    home = tmp_path_factory.mktemp("spark")
    for part in ["bin", "jars", "python"]:
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    (home / "RELEASE").touch()
    os.environ.update(SPARK_HOME=str(home), SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings: dict[str, Any] = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.master.rest.enabled": False,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.submit.pyFiles": cursorx_spark.__file__,
        "spark.task.maxFailures": 2,
        "spark.ui.enabled": False,
    }
    with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as spark:
        yield spark


def read(spark: SparkSession, script: str, path: Path, segments: int = 3, **options: Any) -> DataFrame:
    options = {"executable": CURSORX, "parameters": {"path": str(path)}, **options}
    return cursorx_spark.read(spark, script, segments=segments, **options)


def rows(frame: DataFrame) -> list[tuple[Any, ...]]:
    return [tuple(row) for row in frame.collect()]


@pytest.mark.parametrize("name", ["orders.btx", "orders.ctx"])
def test_equal_keys_stay_in_one_task(spark: SparkSession, folder: Path, name: str) -> None:
    totals = "group(Client;sum(Amount):Total,icount(Item):Items)"
    found = rows(read(spark, f"=file(path).cursor(;k:n).{totals}.derive(k:Segment)", folder / name))
    assert [list(map(str, row[:-1])) for row in found] == evaluate(f"file(path).cursor().{totals}", path=folder / name)
    assert len({row[-1] for row in found}) > 1


def test_spark_shuffles_what_the_tasks_give(spark: SparkSession, folder: Path) -> None:
    expected: Counter[str] = Counter()
    for _, item, amount in ORDERS:
        expected[item] += amount
    assert dict(rows(read(spark, WHOLE_SEGMENT, folder / "orders.btx").groupBy("Item").sum("Amount"))) == expected


def test_values_arrive_unchanged_and_meet_no_shell(spark: SparkSession, folder: Path) -> None:
    words = "$(echo a) `echo b`; é 'c' *"
    fields = 'Words:s,date(2024,2,29):d,datetime("2024-02-29 01:02:03"):t,decimal("1.10"):m,[1,2]:l,null:z,k>1:b'
    # Null, which `fetch` gives for no rows, is an empty segment.
    script = f"=create(x).record([1]).cursor().select(k>1).new({fields}).fetch()"
    day = date(2024, 2, 29)
    moment = datetime.fromisoformat(day.isoformat()) + timedelta(seconds=3723)
    found = rows(read(spark, script, folder, segments=2, parameters={"Words": words}))
    assert found == [(words, day, moment, Decimal("1.10"), [1, 2], None, True)]


def test_a_late_failure_fails_the_job_with_its_message(spark: SparkSession, folder: Path) -> None:
    script = f"{WHOLE_SEGMENT}.run(Amount=Amount\\(Client-{ORDERS[-1][0]}))"
    with pytest.raises(Exception, match=r"segment 1 of 1 ended with status 1: .*zero"):
        read(spark, script, folder / "orders.btx", segments=1, schema=FIELDS).count()


def test_another_type_than_the_schemas_is_an_error(spark: SparkSession, folder: Path) -> None:
    with pytest.raises(Exception, match="gives Amount as double, not bigint"):
        read(spark, f"{WHOLE_SEGMENT}.run(Amount=Amount/2)", folder / "orders.btx", 1, schema=FIELDS).count()


def test_a_killed_task_is_retried_and_counts_once(spark: SparkSession, folder: Path, tmp_path: Path) -> None:
    # The first attempt at any segment writes a whole stream of too few rows, and is then killed.
    flaky = tmp_path / "flaky"
    flaky.write_text(f"""#!/bin/sh
mkdir "$0.failed" 2>/dev/null || exec '{CURSORX}' "$@"
echo '{WHOLE_SEGMENT}.limit(5)' | '{CURSORX}' "$@"
kill -KILL $$
""")
    flaky.chmod(0o755)
    frame = read(spark, WHOLE_SEGMENT, folder / "orders.btx", schema=FIELDS, executable=str(flaky))
    assert rows(frame) == ORDERS
    assert (tmp_path / "flaky.failed").exists()


def test_a_script_that_ignores_its_segment_is_refused(spark: SparkSession, folder: Path) -> None:
    with pytest.raises(ValueError, match="never reads k"):
        read(spark, "=file(path).cursor@b()", folder / "orders.btx")


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "-p", "no:cacheprovider", *sys.argv[1:]]))
