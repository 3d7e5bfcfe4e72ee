"""Kill commands at random moments, start two writers at once, and fill the disk, all on the bundled sample.

    python -m benchmarks.fault_injection [--kills 50] [--seed 0] [--small-disk DIR]

Each time the inventory must open, be valid, and hold the state before or the state after. DIR must lie on a
file system of about 30 MB, such as a tmpfs, because it is filled to the last byte. It needs Linux.
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import sys
import time
import traceback
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pyogrio

import rail_gis
from rail_gis.cli import app
from rail_gis.inventory.repository import read_inventory_crs
from rail_gis.inventory.storage.ddl import HIDDEN_TABLES
from rail_gis.resources import get_resource_directory
from rail_gis.schema.layers import LAYERS
from rail_gis.vision.inference import InferenceEngine

SAMPLE, NAME = get_resource_directory("sample_data"), "line.gpkg"
# Each starts from the result of the one before.
COMMANDS = {
    "drone": ["drone", SAMPLE / "flight", "-o", NAME],
    "route": ["route", SAMPLE / "route.geojson", "-o", NAME],
    "vehicle": ["vehicle", SAMPLE / "run", "-o", NAME],
    "plan": ["plan", NAME],
    "remove": ["remove", NAME, "run"],
    "restore": ["restore", NAME, "--discard-changes"],
    "drone again": ["drone", SAMPLE / "flight", "-o", NAME, "--no-track-threshold", "--no-regions"],
}
KILL_SEQUENCE = [
    "vehicle",
    "drone",
    "drone again",
    "plan",
    "vehicle",
    "drone",
    "remove",
    "vehicle",
    "drone",
    "restore",
]
MOMENTS = ["storing", "anywhere", "commit"]
OUTPUTS = ["out.html", "out.gpkg", "out.xlsx", "out.csv", "out.geojson", "out.shp", "out.zip"]
STORING_STAGES = {"Storing", "Planning", "Removing", "Restoring"}
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Process:
    """A command in a forked process. It emits an event for each inference and each cached result."""

    def __init__(self, arguments, directory):
        sys.stdout.flush()
        (reader, writer), self.events, self.plain_output = os.pipe(), [], ""
        self.started_s, self.pid = time.perf_counter(), os.fork()
        if not self.pid:
            self._run_child(arguments, directory, writer)
        os.close(writer)
        self._lines = os.fdopen(reader)

    @staticmethod
    def _run_child(arguments, directory, writer):
        def emit_event(**event):
            os.write(1, json.dumps(event).encode() + b"\n")

        def on_audit(event, details):
            if event == "os.rename" and str(details[1]).endswith(".npz"):
                emit_event(event="cached", name=Path(details[1]).name)

        status, infer = 1, InferenceEngine.__call__
        try:
            os.chdir(directory)
            os.dup2(writer, 1), os.dup2(writer, 2)
            sys.stdout.reconfigure(write_through=False)  # so that threads' lines do not mix
            sys.addaudithook(on_audit)
            InferenceEngine.__call__ = lambda *call_arguments: (
                emit_event(event="inferred") or infer(*call_arguments)
            )
            app([*map(str, arguments), "--json"])
        except SystemExit as stop:
            status = stop.code
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def read_until(self, stages=()):
        for line in self._lines:
            if not line.startswith("{"):
                self.plain_output += line
                continue
            self.events.append(json.loads(line))
            if self.events[-1].get("stage") in stages:
                break
        return self

    def wait_for_exit(self):
        with self._lines:
            self.read_until()
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self

    def assert_success(self):
        assert self.wait_for_exit().status == 0, self.plain_output
        return self

    def kill_process(self):
        """Kill the process, and return whether it was still running."""
        os.kill(self.pid, signal.SIGKILL)
        return self.wait_for_exit().status == -signal.SIGKILL

    def has_ended(self):
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def list_events(self, event):
        return [entry for entry in self.events if entry["event"] == event]

    def get_error_message(self):
        """Return the error message, which must be the only output."""
        assert self.status == 2, self.plain_output
        (error,) = self.list_events("error")
        assert self.plain_output == f"Error: {error['message']}\n", self.plain_output
        return error["message"]


def read_state(directory):
    """Open the inventory, check it, and return its rows without what is random in them."""
    path = directory / NAME
    if read_inventory_crs(path) is None:
        return {}
    assert set(LAYERS) <= set(pyogrio.list_layers(path)[:, 0])
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for layer in (layer for layer in LAYERS.values() if layer.geometry):
            assert db.execute(f"SELECT rtreecheck('rtree_{layer.name}_geom')").fetchone() == ("ok",)
        db.execute("CREATE TEMP VIEW plans AS SELECT fid, surveys FROM main.plans")  # its digest covers IDs
        tables = {
            layer.name: sorted(
                UUID.sub("", repr(row[1:])) for row in db.execute(f"SELECT * FROM {layer.name}")
            )
            for layer in (*LAYERS.values(), *HIDDEN_TABLES)
        }
    return {name: rows for name, rows in tables.items() if rows}


def copy_directory(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target)


@dataclass
class Step:
    """A command that has been run undisturbed. `cached` is the directory `before` with all detection done."""

    arguments: list
    before: Path
    cached: Path
    after: Path
    states: dict
    reading_s: float
    storing_s: float

    def identify_state(self, directory):
        actual = read_state(directory)
        for snapshot in directory.glob("*.snapshots/*.gpkg"):
            with closing(sqlite3.connect(snapshot)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        names = [name for name, expected in self.states.items() if actual == expected]
        assert names, f"{self.arguments} left a state between"
        return names[0]

    def resume_command(self, directory):
        finished = {path.name for path in directory.glob(".*.work/*.npz")}
        process = Process(self.arguments, directory).assert_success()
        assert not finished & {event["name"] for event in process.list_events("cached")}
        assert self.identify_state(directory) == "after"
        assert not list(directory.glob(".*"))
        return process


def run_reference_steps(names, root):
    steps, before = {}, root / "nothing"
    before.mkdir()
    for name in names:
        arguments, cached, reading_s = COMMANDS[name], copy_directory(before, root / f"{name} cached"), 0.0
        if arguments[0] in ("drone", "vehicle"):
            process = Process(arguments, cached).read_until(STORING_STAGES)
            reading_s = time.perf_counter() - process.started_s
            assert process.kill_process(), process.plain_output
            assert process.list_events("inferred")
            assert process.list_events("cached")
        after = copy_directory(cached, root / name)
        process, storing_s = Process(arguments, after).read_until(STORING_STAGES), time.perf_counter()
        assert not process.assert_success().list_events("inferred")
        storing_s = time.perf_counter() - storing_s
        states = {"before": read_state(copy_directory(before, root / "trial")), "after": read_state(after)}
        assert states["before"] != states["after"]
        steps[name], before = Step(arguments, before, cached, after, states, reading_s, storing_s), after
    return steps


def kill_once(step, moment, rng, directory):
    """Return whether the process was killed before it finished."""
    copy_directory(step.before if moment == "anywhere" else step.cached, directory)
    process = Process(step.arguments, directory)
    if moment == "anywhere":
        time.sleep(rng.uniform(0, step.reading_s + step.storing_s))
    elif moment == "storing":
        process.read_until(STORING_STAGES)
        time.sleep(rng.uniform(0, step.storing_s))
    else:
        process.read_until(STORING_STAGES)
        path = directory / NAME
        written_ns = path.exists() and path.stat().st_mtime_ns
        while (path.exists() and path.stat().st_mtime_ns) == written_ns and not process.has_ended():
            time.sleep(0.0002)
        time.sleep(rng.uniform(0, 0.002))
    return process.kill_process()


def kill_repeatedly(steps, kills, rng, directory):
    names, moments = cycle(name for name in KILL_SEQUENCE if name in steps), cycle(MOMENTS)
    for _, name, moment in zip(range(kills), names, moments, strict=False):
        while not kill_once(steps[name], moment, rng, directory):
            pass
        left = ", with a journal" * (directory / f"{NAME}-journal").exists()
        result = steps[name].identify_state(directory)
        if result == "before":
            steps[name].resume_command(directory)
        yield f"{name}, killed {moment}: the state {result}{left}"


def run_two_writers(steps, root):
    """The same survey twice, the second at once and late; then a flight and a run."""
    for name in (name for name in ("drone", "vehicle") if name in steps):
        for late_s in (0, 0.9 * steps[name].reading_s):
            directory = copy_directory(steps[name].before, root / "trial")
            first = Process(steps[name].arguments, directory)
            time.sleep(late_s)
            both = [Process(steps[name].arguments, directory).wait_for_exit(), first.wait_for_exit()]
            errors = [process.get_error_message() for process in both if process.status]
            assert len(errors) < 2
            assert all("another process" in message for message in errors)
            assert steps[name].identify_state(directory) == "after"
            yield f"{name}, twice at once: the state after, {len(errors)} refused"
    directory = root / "two"
    directory.mkdir()
    Process(COMMANDS["route"], directory).assert_success()
    in_turn, both = copy_directory(directory, root / "in turn"), ("drone", "vehicle")
    for name in both:
        Process(COMMANDS[name], in_turn).assert_success()
    # Both are stopped as they begin to store, and let go together.
    processes = []
    for name in both:
        processes.append(Process(COMMANDS[name], directory).read_until(STORING_STAGES))
        os.kill(processes[-1].pid, signal.SIGSTOP)
    for process in processes:
        os.kill(process.pid, signal.SIGCONT)
    for process in processes:
        process.assert_success()
    assert read_state(directory) == read_state(in_turn)
    yield "drone and vehicle, storing at once: the state after both"


def run_with_limited_space(arguments, source, directory):
    """Yield the process with increasing free space, up to the first that succeeds. The disk is free again."""
    filler_path = directory.with_name("ballast")
    for free_bytes in (0, *(int(4096 * 1.6**step) for step in range(20))):
        copy_directory(source, directory)
        with filler_path.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(directory).free - free_bytes)
        process = Process(arguments, directory).wait_for_exit()
        filler_path.unlink()
        yield process
        if not process.status:
            return


def run_on_full_disk(steps, disk):
    directory = disk / "trial"
    for name, step in steps.items():
        for source in (step.before, step.cached)[: 1 + bool(step.reading_s)]:
            for process in run_with_limited_space(step.arguments, source, directory):
                assert step.identify_state(directory) == ("before" if process.status else "after"), (
                    process.plain_output
                )
                yield (
                    f"{name}, disk full: {process.get_error_message()}" if process.status else f"{name}: fits"
                )
                if source == step.before and step.reading_s and len(process.list_events("cached")) > 1:
                    break  # the rest is cheaper from a full cache
    source = steps["plan"].after
    for output in OUTPUTS:
        arguments = ["report" if output.endswith("html") else "export", NAME, "-o", output]
        complete = copy_directory(source, source.with_name("whole"))
        Process(arguments, complete).assert_success()
        for process in run_with_limited_space(arguments, source, directory):
            assert (
                get_file_sizes(directory).keys()
                == get_file_sizes(source if process.status else complete).keys()
            )
            assert all(
                abs(size - get_file_sizes(complete)[name]) < 100
                for name, size in get_file_sizes(directory).items()
            )
            yield (
                f"{output}, disk full: {process.get_error_message()}" if process.status else f"{output}: fits"
            )
    shutil.rmtree(directory)


def get_file_sizes(directory):
    return {path.name: path.stat().st_size for path in directory.iterdir() if path.suffix != ".snapshots"}


def print_counts(results):
    for result, count in sorted(Counter(results).items()):
        print(f"{count:3} {result}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--commands", nargs="+", default=list(COMMANDS), choices=list(COMMANDS))
    parser.add_argument("--writers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--small-disk", type=Path)
    options = parser.parse_args()
    for name in ("process_flight", "process_run", "plan", "report", "export", "restore"):
        getattr(rail_gis, name)  # imports it once, for all forks
    with TemporaryDirectory() as name:
        root = Path(name)
        steps = run_reference_steps(options.commands, root)
        print_counts(kill_repeatedly(steps, options.kills, random.Random(options.seed), root / "trial"))
        if options.writers:
            print_counts(run_two_writers(steps, root))
        if options.small_disk:
            print_counts(run_on_full_disk(steps, options.small_disk))


if __name__ == "__main__":
    main()
