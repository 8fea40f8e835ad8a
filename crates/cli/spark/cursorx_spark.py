"""A Spark data source whose tasks each run one cursorx script, on their own segment k of n."""

import json
import re
import subprocess
import tempfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from io import BufferedReader
from typing import cast

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type, to_arrow_schema
from pyspark.sql.types import StructType

__all__ = ["CursorxError", "read"]


class CursorxError(RuntimeError):
    """cursorx failed, or gave rows that are not of the DataFrame's schema."""


def read(
    spark: SparkSession,
    script: str,
    *,
    segments: int,
    parameters: Mapping[str, str] | None = None,
    schema: StructType | str | None = None,
    memory: str = "256MiB",
    executable: str = "cursorx",
) -> DataFrame:
    """The rows that the text `script` gives for each `k` from 1 to `n`, which is `segments`.

    `memory` is each task's budget. Without a `schema`, the driver starts the script to learn it.
    """
    parameters = dict(parameters or {})
    if segments < 1:
        raise ValueError("there must be at least one segment")
    if segments > 1 and not re.search(r"\bk\b", script):
        raise ValueError("the script never reads k, so every task would give the same rows: use cursor(;k:n)")
    if parameters.keys() & {"k", "n"}:
        raise ValueError("the parameters k and n are set by each task")
    spark.dataSource.register(_Source)
    # One option holds it all, because Spark folds the case of options' names.
    job = json.dumps(asdict(_Job(script, segments, parameters, memory, executable)))
    return spark.read.load(format=_Source.name(), schema=schema, job=job)


@dataclass(frozen=True)
class _Job:
    script: str
    segments: int
    parameters: dict[str, str]
    memory: str
    executable: str

    def command(self, segment: int) -> list[str]:
        task = TaskContext.get()
        flags = ["--format=arrow", f"--memory={self.memory}", f"--threads={task.cpus() if task else 1}"]
        parameters = {**self.parameters, "k": segment, "n": self.segments}
        return [self.executable, "run", *flags, "--", "-", *(f"{name}={value}" for name, value in parameters.items())]

    def batches(self, segment: int) -> Generator[pa.RecordBatch, None, None]:
        """Ends only if cursorx succeeded: output that is cut between two batches looks whole."""
        # Files, not pipes, so that neither side can wait on the other.
        with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as messages:
            script.write(self.script.encode())
            script.seek(0)
            with subprocess.Popen(self.command(segment), stdin=script, stdout=subprocess.PIPE, stderr=messages) as run:
                output, problem = cast(BufferedReader, run.stdout), ""
                try:
                    yield from _decode(output)
                except (pa.ArrowException, OSError) as error:
                    problem = f"unreadable output: {error}"
                    output.close()
                except BaseException:
                    run.kill()
                    raise
                status = run.wait()
            if status or problem:
                messages.seek(0)
                message = messages.read().decode(errors="replace").strip() or problem
                raise CursorxError(f"segment {segment} of {self.segments} ended with status {status}: {message}")


def _decode(output: BufferedReader) -> Iterator[pa.RecordBatch]:
    """Each of a script's answers is a stream. An empty batch goes first, to tell the fields of one without rows."""
    while output.peek(1):
        stream = pa.ipc.open_stream(output)
        schema = pa.schema([_widened_field(field) for field in stream.schema])
        yield pa.RecordBatch.from_pylist([], schema=schema)
        yield from (batch.cast(schema) for batch in stream)


def _widened_field(field: pa.Field) -> pa.Field:
    return pa.field(field.name, _widened(field.type), field.nullable)


def _widened(own: pa.DataType) -> pa.DataType:
    """The type that cursorx computes on. A field comes with its file's own, which Spark may lack."""
    kinds = pa.types
    if isinstance(own, pa.BaseExtensionType):
        return _widened(own.storage_type)
    if kinds.is_dictionary(own):
        return _widened(own.value_type)
    if kinds.is_uint64(own):
        return pa.decimal128(38, 0)
    if kinds.is_integer(own):
        return pa.int64()
    if kinds.is_floating(own):
        return pa.float64()
    if kinds.is_decimal(own) and own.precision <= 38:
        return pa.decimal128(38, max(own.scale, 0))
    if kinds.is_large_string(own) or kinds.is_string_view(own):
        return pa.string()
    if kinds.is_binary_view(own):
        return pa.binary()
    if kinds.is_date(own):
        return pa.date32()
    if kinds.is_time(own):
        return pa.time64("us")
    if kinds.is_timestamp(own):
        return pa.timestamp("us", "UTC" if own.tz else None)
    if kinds.is_list(own) or kinds.is_large_list(own) or kinds.is_fixed_size_list(own):
        return pa.list_(_widened_field(own.value_field))
    if kinds.is_struct(own):
        return pa.struct([_widened_field(member) for member in own])
    return own


class _Source(DataSource):
    @classmethod
    def name(cls) -> str:
        return "cursorx"

    def job(self) -> _Job:
        return _Job(**json.loads(self.options["job"]))

    def schema(self) -> StructType:
        job = self.job()
        for segment in range(1, job.segments + 1):
            with closing(job.batches(segment)) as batches:
                for batch in batches:
                    return from_arrow_schema(batch.schema, prefer_timestamp_ntz=True)
        raise CursorxError("the script gives null for every segment: end it in a cursor or a table")

    def reader(self, schema: StructType) -> DataSourceReader:
        return _Reader(self.job(), schema)


@dataclass
class _Reader(DataSourceReader):
    job: _Job
    schema: StructType

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(segment) for segment in range(1, self.job.segments + 1)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        layout = to_arrow_schema(self.schema, timezone="UTC")
        with closing(self.job.batches(partition.value)) as batches:
            for batch in batches:
                if batch.num_rows:
                    self.check(batch.schema)
                    yield batch.cast(layout)

    def check(self, found: pa.Schema) -> None:
        """Leaves the cast only layouts to change, such as a dictionary's, and never a value."""
        if found.names != self.schema.names:
            raise CursorxError(f"the script gives the fields {found.names}, not {self.schema.names}")
        for field, expected in zip(found, self.schema.fields, strict=True):
            given, wanted = from_arrow_type(field.type).simpleString(), expected.dataType.simpleString()
            if given not in (wanted, "void"):
                raise CursorxError(f"the script gives {field.name} as {given}, not {wanted}")
