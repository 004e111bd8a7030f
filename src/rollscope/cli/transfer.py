"""`rollscope import`, `export` and `sync`."""

import gzip
import sys
from contextlib import nullcontext
from pathlib import Path

from rollscope.cli.options import (
    CommandError,
    Commands,
    Options,
    add_url,
    client,
    command,
    run_path,
    transport,
)
from rollscope.cli.terminal import count, plain
from rollscope.producers.importers.events_file import import_events
from rollscope.producers.sdk.settings import OFFLINE, default_spool
from rollscope.producers.sdk.sync import sync
from rollscope.schemas.ids import run_id


def add_commands(commands: Commands) -> None:
    parser = command(commands, "import", import_files, "Send *.events.jsonl files to a server or to Kafka.")
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, gzipped or not; - is standard input"
    )
    parser.add_argument("--run", help="store the events under this run, whichever they name")
    add_url(parser, sends=True)

    parser = command(commands, "export", export, "Write all of a run's events, as `import` reads them.")
    parser.add_argument("run")
    parser.add_argument(
        "-o", "--output", type=Path, help="a file, gzipped if *.gz (default: standard output)"
    )
    add_url(parser)

    parser = command(commands, "sync", sync_spools, "Send what offline or dead processes left in a spool.")
    parser.add_argument(
        "--spool", type=Path, metavar="DIR", help="default: this URL's spool, and the offline one"
    )
    add_url(parser, sends=True)


def import_files(options: Options) -> int:
    destination, skipped = transport(options), 0
    for path in options.paths:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            lines = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[union-attr]  # noqa: SIM115
            try:
                report = import_events(lines, destination, options.run and run_id(options.run))
            except EOFError:
                raise CommandError(f"{path} is cut short; only its first part was sent") from None
        for run, events in report.events.items():
            print(f"{plain(path)}: {count(events, 'event')} into {run}")
        for problem in report.problems:
            print(f"{plain(path)}: skipped {plain(problem)}", file=sys.stderr)
        if report.skipped or not report.events:
            print(
                f"{plain(path)}: {report.skipped:,} skipped, {report.events.total():,} sent", file=sys.stderr
            )
            skipped += 1
    return 1 if skipped else 0


def export(options: Options) -> None:
    chunks = client(options).download(f"{run_path(options.run)}/export")
    if options.output is None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    partial = options.output.with_name(options.output.name + ".partial")  # Never a short file under the name.
    try:
        with gzip.open(partial, "wb") if options.output.suffix == ".gz" else partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(options.output)
    finally:
        partial.unlink(missing_ok=True)


def sync_spools(options: Options) -> int:
    if options.spool and not options.spool.is_dir():
        raise CommandError(f"there is no spool directory at {options.spool}")
    destination, refused = transport(options), 0
    for directory in (
        [options.spool] if options.spool else [default_spool(options.url), default_spool(OFFLINE)]
    ):
        result = sync(directory, destination)
        notes = [f"sent {count(result.batches - result.refused, 'batch')}"]
        notes += [f"{result.refused} refused and set aside"] if result.refused else []
        notes += [f"left {count(result.files_left, 'file')} that may be in use"] if result.files_left else []
        print(f"{directory}: {', '.join(notes)}")
        refused += result.refused
    return 1 if refused else 0
