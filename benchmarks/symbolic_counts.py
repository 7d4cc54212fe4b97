"""Counts what symbolic sizes cost: a call's instructions and sectors, over a static program's."""

import argparse
import json
import os
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.harness import Artifact, ToolError, call, compile_file
from benchmarks.markdown import fill_page, format_table
from benchmarks.predict import MODEL_TARGETS
from benchmarks.symbolic import HEADROOM, PAGE, draw_size
from benchmarks.symbolic_cases import CASES, Case

GOAL = 1.5
CALLS = 8

Static = tuple[dict[str, int], str]
"""A call's sizes, and the program of just those."""


class Counts(NamedTuple):
    instructions: int
    sectors: int


SLACK = Counts(instructions=10_000, sectors=1_000)
"""An A100 does either in about 0.02 us. A static program of one element may do nothing at all."""


class Row(NamedTuple):
    kind: str
    call: str
    static: Counts
    symbolic: Counts

    @property
    def ratios(self) -> list[float]:
        return [
            max(own, 1) / max(base, 1) for base, own in zip(self.static, self.symbolic, strict=True)
        ]

    @property
    def misses(self) -> bool:
        return any(
            own > GOAL * base + slack
            for base, own, slack in zip(self.static, self.symbolic, SLACK, strict=True)
        )


def count(artifact: Artifact, shapes: list[list[int]]) -> Counts:
    inputs = (f"--input=random:{'x'.join(map(str, shape))}" for shape in shapes)
    output = artifact.folder.with_suffix(".json")
    flags = "--device=sim", "--threads=1", f"--counters={output}", f"--output-dir={output.parent}"
    call("accy-run", artifact.folder, *inputs, *flags)
    launches = json.loads(output.read_bytes())["launches"]
    return Counts(
        sum(each["warp_instructions"] for each in launches),
        sum(each["global_load_sectors"] + each["global_store_sectors"] for each in launches),
    )


def compare(case: Case, target: str, program: str, statics: list[Static]) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:

        def build(text: str, name: str, *flags: str) -> Artifact:
            source = Path(scratch, f"{name}.mlir")
            source.write_text(text, encoding="utf-8")
            return compile_file(source, Path(scratch, name), "--math=fast", *flags, target=target)

        symbolic = build(program, "symbolic", *case.list_bounds(HEADROOM))
        rows = []
        for sizes, text in statics:
            shapes = case.list_shapes(sizes)
            name = f"{case.name} {' x '.join(map(str, sizes.values()))}, {target}"
            counts = count(build(text, "static"), shapes), count(symbolic, shapes)
            rows.append(Row(case.kind, name, *counts))
            if rows[-1].misses:
                print(json.dumps(rows[-1]._asdict()), file=sys.stderr)
    return rows


def format_rows(rows: list[Row]) -> str:
    """The means are of the calls whose static program does more than the slack."""
    body = []
    for kind in [*dict.fromkeys(row.kind for row in rows), "All"]:
        own = [row for row in rows if kind in (row.kind, "All")]
        large = [row.ratios for row in own if row.static.instructions > SLACK.instructions]
        means = [f"{geometric_mean(each):.2f}" for each in zip(*large, strict=True)] or ["", ""]
        missed = [row for row in own if row.misses]
        worst = max(missed, key=lambda row: max(row.ratios), default=None)
        over = sum(max(row.ratios) > GOAL for row in own)
        note = f"{max(worst.ratios):.1f} for {worst.call}" if worst and kind != "All" else ""
        body.append((kind, len(own), *means, over, len(missed), note))
    head = "Kind", "Calls", "Instructions", "Sectors", f"Over {GOAL}", "Past the slack", "Case"
    return format_table(head, body)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = {case.name: case for case in CASES}
    parser.add_argument("--only", nargs="+", choices=cases, metavar="CASE")
    parser.add_argument("--seed", type=int, default=0, help="draws other sizes")
    parser.add_argument("--write-docs", action="store_true", help=f"update {PAGE.name}")
    options = parser.parse_args()
    if options.write_docs and (options.only or options.seed):
        parser.error("--write-docs needs all cases, and the first seed")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = []
        for case in (cases[name] for name in options.only or cases):
            chooser = random.Random(f"{options.seed} {case.name}")
            calls = [
                {name: draw_size(most, chooser) for name, most in case.sizes.items()}
                for _ in range(CALLS)
            ]
            programs = case.export(), [(sizes, case.export(sizes)) for sizes in calls]
            jobs += [pool.submit(compare, case, target, *programs) for target in MODEL_TARGETS]
        try:
            table = format_rows([row for job in jobs for row in job.result()])
        except ToolError as error:
            pool.shutdown(cancel_futures=True)
            print(error, file=sys.stderr)
            return 1
    print(table)
    if options.write_docs:
        page = fill_page(PAGE.read_text(encoding="utf-8"), {"symbolic-counts": table})
        PAGE.write_text(page, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
