"""Predicts what symbolic sizes cost: each workload from a symbolic artifact and a static one."""

import argparse
import json
import os
import random
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import programs
from benchmarks.harness import ROOT, ToolError, compile_file, predict, save_array
from benchmarks.markdown import fill_page, format_table
from benchmarks.model_workloads import MODEL_WORKLOADS
from benchmarks.predict import MODEL_TARGETS
from benchmarks.predictions import DATA_SHEETS
from benchmarks.workloads import WORKLOADS

PAGE = ROOT / "docs/performance.md"
GOAL = 1.1
HEADROOM = 4
"""Each bound is so many times the size that is predicted. No typical size is given."""
SMALLER_CALLS, SMALLER_LISTED_OVER = 3, 1.5

# The leading dimensions of each argument, by a workload's name or family. `_` is static.
DECODING = "b", "b, s", "b, s", "b"
LLAMA = "", "b", "", "b, s", "b, s"
SYMBOLS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["gemm", "ffn", "layernorm", "matvec", "top_k", "sort"], ("m",)),
    **dict.fromkeys(["softmax", "gelu", "transpose", "column_sum", "scan"], ("m, n",)),
    **dict.fromkeys(["linear", "linear_last_wave", "linear_odd_columns"], ("m",)),
    **dict.fromkeys(["linear_odd_depth", "linear_int8", "linear_int4"], ("m",)),
    **dict.fromkeys(["attention", "prefill"], ("b, s",) * 3),
    **dict.fromkeys(["decode_long", "decode_mostly_empty", "decode_fp8_cache"], DECODING),
    **dict.fromkeys(["llama_decode", "llama_decode_batch"], LLAMA),
    **dict.fromkeys(["convolution", "depthwise", "max_pool"], ("b, h, w",)),
    "sliding_window": ("_, s",) * 3,
    "decode_paged": ("b", "", "", "b, s", "b"),
    "attention_gradients": ("b, s",) * 4,
    "linear_fp8_blocks": ("m", "", "m"),
    "gpt2_training": ("", "b, s", "b, s"),
    "cross_entropy": ("m", "m"),
    "convolution_training": ("b", "", "b"),
}


def draw_size(most: int, chooser: random.Random) -> int:
    """Each order of magnitude is as likely, and half of the large sizes are multiples of 8."""
    size: int = round(most ** chooser.random())
    return size - size % 8 if size > 16 and chooser.random() < 0.5 else size


@dataclass
class Case:
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    symbols: tuple[str, ...]
    targets: tuple[str, ...]
    donated: tuple[int, ...] = ()

    def declare(self, is_symbolic: bool) -> Any:
        specs = [f"{each}, ..." if each and is_symbolic else None for each in self.symbols]
        specs += [None] * (len(self.arguments) - len(specs))
        return jax.export.symbolic_args_specs(self.arguments, tuple(specs))

    def shrink(self, chooser: random.Random) -> "Case":
        """A smaller call, with each symbol of any order of magnitude."""
        sizes: dict[str, int] = {}

        def cut(declared: Any, actual: Any) -> Any:
            shape = [
                sizes.setdefault(str(size), draw_size(most, chooser))
                if jax.export.is_symbolic_dim(size)
                else most
                for size, most in zip(declared.shape, actual.shape, strict=True)
            ]
            if isinstance(actual, np.ndarray):
                return np.asarray(actual[tuple(map(slice, shape))])
            return jax.ShapeDtypeStruct(shape, actual.dtype)

        arguments = jax.tree.map(cut, self.declare(is_symbolic=True), self.arguments)
        name = f"{self.name} {' x '.join(map(str, sizes.values()))}"
        return replace(self, name=name, arguments=arguments)

    def export(self, is_symbolic: bool) -> tuple[str, list[str]]:
        """The program, and the flags that bound it."""
        types = self.declare(is_symbolic)
        jitted = jax.jit(self.function, donate_argnums=self.donated, keep_unused=True)
        leaves = zip(jax.tree.leaves(types), jax.tree.leaves(self.arguments), strict=True)
        bounds = [
            f"--bound={number}.{dimension}={HEADROOM * actual.shape[dimension]}"
            for number, (declared, actual) in enumerate(leaves)
            for dimension, size in enumerate(declared.shape)
            if jax.export.is_symbolic_dim(size)
        ]
        return jax.export.export(jitted, platforms=["cuda"])(*types).mlir_module(), bounds


class Row(NamedTuple):
    name: str
    target: str
    static: float
    symbolic: float

    @property
    def ratio(self) -> float:
        return self.symbolic / self.static


def list_cases() -> list[Case]:
    cases = []
    for each in (each for each in WORKLOADS if not each.flags):
        types = tuple(programs.describe(*shape, dtype=each.dtype) for shape in each.shapes[:-1])
        function = programs.get_function(each)
        cases.append(Case(each.name, function, types, SYMBOLS[each.family], each.targets))
    return cases + [
        Case(each.name, each.function, each.arguments, symbols, MODEL_TARGETS, each.donated)
        for each in MODEL_WORKLOADS
        if (symbols := SYMBOLS.get(each.name))
    ]


def predict_time(case: Case, target: str, program: str, flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "program.mlir").write_text(program, encoding="utf-8")
        artifact = compile_file(
            folder / "program.mlir", folder / "artifact", "--math=fast", *flags, target=target
        )
        inputs = []
        for number, argument in enumerate(jax.tree.leaves(case.arguments)):
            if isinstance(argument, np.ndarray):
                save_array(folder / f"in{number}.npy", argument)
                inputs.append(f"--input={folder}/in{number}.npy")
            else:
                inputs.append(f"--input=random:{'x'.join(map(str, argument.shape))}")
        return float(predict("accy-run", artifact.folder, *inputs, "--threads=1")["microseconds"])


def format_rows(rows: list[Row], listed_over: float) -> str:
    """One line for each GPU, and one for each call past that ratio."""
    body = []
    for target, (gpu, *_) in DATA_SHEETS.items():
        if ratios := [row.ratio for row in rows if row.target == target]:
            met = sum(ratio <= GOAL for ratio in ratios)
            title = f"Mean of {len(ratios)}, of which {met} are within {GOAL}"
            body.append((title, gpu, "", "", f"{geometric_mean(ratios):.2f}"))
    for row in (row for row in rows if row.ratio > listed_over):
        times = f"{row.static:,.1f}", f"{row.symbolic:,.1f}"
        body.append((row.name, DATA_SHEETS[row.target][0], *times, f"{row.ratio:.2f}"))
    return format_table(("Workload", "GPU", "Static, us", "Symbolic, us", "Ratio"), body)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = {case.name: case for case in list_cases()}
    parser.add_argument("--only", nargs="+", choices=cases, metavar="WORKLOAD")
    parser.add_argument("--smaller", action="store_true", help="draws calls below their sizes")
    parser.add_argument("--seed", type=int, default=0, help="draws other calls")
    parser.add_argument("--write-docs", action="store_true", help=f"update {PAGE.name}")
    options = parser.parse_args()
    if options.write_docs and (options.only or options.seed):
        parser.error("--write-docs needs all workloads, and the first seed")
    if options.seed and not options.smaller:
        parser.error("--seed needs --smaller")

    def compare(case: Case, target: str, exports: list[tuple[str, list[str]]]) -> Row:
        row = Row(case.name, target, *(predict_time(case, target, *each) for each in exports))
        print(json.dumps(row._asdict() | {"ratio": round(row.ratio, 2)}), file=sys.stderr)
        return row

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = []
        for case in (cases[name] for name in options.only or cases):
            chooser = random.Random(f"{options.seed} {case.name}")
            symbolic = case.export(is_symbolic=True)
            smaller = (case.shrink(chooser) for _ in range(SMALLER_CALLS))
            for call in smaller if options.smaller else [case]:
                exports = [call.export(is_symbolic=False), symbolic]
                jobs += [pool.submit(compare, call, target, exports) for target in case.targets]
        try:
            rows = [job.result() for job in jobs]
        except ToolError as error:
            pool.shutdown(cancel_futures=True)
            print(error, file=sys.stderr)
            return 1
    table = format_rows(rows, SMALLER_LISTED_OVER if options.smaller else GOAL)
    print(table)
    if options.write_docs:
        block = "symbolic-smaller" if options.smaller else "symbolic"
        page = fill_page(PAGE.read_text(encoding="utf-8"), {block: table})
        PAGE.write_text(page, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
