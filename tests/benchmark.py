"""Times the installed command as whole processes, beside a bare interpreter and two other guards.

Everything is installed into a temporary folder with a scratch HOME. No command of the corpus is ever executed.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from building import install
from checkouts import load_entry_points
from shapes import SHAPES, shaped
from support import CALL, ROOT, Hook, load_cases, load_commands, payload, write

import block_cloud_instances

NAH, SAFETY_NET = "nah[config]==0.11.0", "cc-safety-net@2.4.5"
LARGE_LIBRARY = "HariSekhon/DevOps-Bash-tools"  # Each of its scripts loads one, so it is timed apart.
# A child's peak memory starts from its parent's, so a process smaller than the floor has to start it.
PEAK = "import os,sys;p=os.posix_spawn(sys.argv[1],sys.argv[1:],os.environ);print('\\n',os.wait4(p,0)[2].ru_maxrss)"


class Job(NamedTuple):
    stdin: bytes = b""
    arguments: tuple = ()
    env: tuple = ()


class Run(NamedTuple):
    seconds: float
    is_refusal: bool


def call(command, cwd=None, **env):
    fields = {"hook_event_name": "PreToolUse", **payload(command), **({"cwd": str(cwd)} if cwd else {})}
    return Job(json.dumps(fields).encode(), env=tuple(env.items()))


# Setting up


def install_ours(folder):
    """Each way of installing, as its floor and its command."""
    by_pip = install(folder / "pip", ROOT)
    uv = install(folder / "tools", "uv", NAH).with_name("uv")
    env = {**os.environ, "UV_TOOL_DIR": str(folder / "uv"), "UV_TOOL_BIN_DIR": str(folder / "uv-bin")}
    subprocess.run(
        [uv, "tool", "install", "-q", "--compile-bytecode", "--python", sys.executable, ROOT], env=env, check=True
    )
    return {
        "pip floor": [by_pip.with_name("python"), "-c", "pass"],
        "pip": [by_pip],
        "uv floor": [folder / "uv/block-cloud-instances/bin/python", "-c", "pass"],
        "uv tool": [folder / "uv-bin/block-cloud-instances"],
    }


def install_others(folder, home):
    """nah and cc-safety-net, each set up to deny the ten programs, and seen to do so."""
    names = list(block_cloud_instances.Programs().data["providers"])
    write(home / ".config/nah/config.yaml", json.dumps({"classify": {"cloud": names}, "actions": {"cloud": "block"}}))
    rules = [{"name": f"no-{name}", "command": name, "block_args": [name], "reason": "No."} for name in names]
    book = {"rulebook_version": 1, "name": "cloud", "version": "1", "allowed_commands": names, "rules": rules}
    write(home / ".cc-safety-net/rules/cloud/rulebook.json", json.dumps(book))
    write(home / ".cc-safety-net/rules/rule.json", '{"version": 1, "rules": ["cloud"]}')
    subprocess.run(["npm", "install", "--silent", "--prefix", folder / "npm", SAFETY_NET], check=True)
    others = {
        "nah": [folder / "tools/bin/nah", "_claude-hook"],
        "cc-safety-net": [
            shutil.which("node"),
            folder / "npm/node_modules/.bin/cc-safety-net",
            "hook",
            "--claude-code",
        ],
    }
    for name, argv in others.items():
        for program in names:
            assert b'"deny"' in run(argv, call(f"{program} list"), home).stdout, f"{name} does not deny {program}"
    return others


def crowded_folder(home):
    """A consent folder of 1,000 files, all of which must be read, where the last one admits session s-1."""
    tama = Hook([], home / "crowded")
    for number in range(999):
        tama.record(f"{number:03}.override.json", f"other-{number}")
    return tama.record("last.override.json").parent


# Measuring


def run(argv, job, home):
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", **dict(job.env)}
    return subprocess.run([*argv, *job.arguments], input=job.stdin, env=env, cwd=home, capture_output=True)


def runs_of(contenders, jobs, home):
    """Each job goes to every contender in turn, in a fresh order, so that noise hits all alike."""
    runs = {name: [] for name in contenders}
    for job in jobs:
        for name in random.sample(list(contenders), len(contenders)):
            start = time.perf_counter()
            done = run(contenders[name], job, home)
            runs[name].append(Run(time.perf_counter() - start, done.returncode == 2 or b'"deny"' in done.stdout))
            assert done.returncode in (0, 2) and b"the hook failed" not in done.stderr, (name, done)
    return runs


def peak_mib(argv, jobs, home):
    peaks = [int(run([sys.executable, "-IS", "-c", PEAK, *argv], job, home).stdout.split()[-1]) for job in jobs[:20]]
    return max(peaks) / (2**20 if sys.platform == "darwin" else 2**10)


def report(label, contenders, jobs, home):
    times = {name: [each.seconds for each in runs] for name, runs in runs_of(contenders, jobs, home).items()}
    for name, taken in times.items():
        floor = times["uv floor" if name.startswith("uv") else "pip floor"]
        if "floor" in name and label != "real commands":
            continue
        median, worst = statistics.median(taken), percentile_99(taken)
        ratios = median / statistics.median(floor), statistics.mean(taken) / statistics.mean(floor)
        cells = f"{median * 1e3:.1f} | {ratios[0]:.2f} | {ratios[1]:.2f} | {worst * 1e3:.1f}"
        print(f"| {label} | {name} | {cells} | {peak_mib(contenders[name], jobs, home):.1f} |", flush=True)


def report_verdicts(entries, runs):
    guards = [name for name in runs if "floor" not in name]
    print("| Kind |" + "".join(f" {name}: calls | {name}: harmless |" for name in guards))
    print("|---" * (1 + 2 * len(guards)) + "|")
    for kind in [*sorted({entry.kind for entry in entries}), "all"]:
        cells = []
        for name, is_call in ((name, is_call) for name in guards for is_call in (True, False)):
            pairs = zip(entries, runs[name])
            refused = [
                run.is_refusal for entry, run in pairs if entry.is_call == is_call and kind in (entry.kind, "all")
            ]
            cells.append(f"{sum(refused)} of {len(refused)}")
        print(f"| {kind} | {' | '.join(cells)} |")


def report_entry_times(entries, runs):
    print("\n| Rows | Contender | Median ms | Median ÷ floor | p99 ms | p99 ÷ floor | Worst ms |\n" + "|---" * 7 + "|")
    for label, is_apart in ((f"all but {LARGE_LIBRARY}", False), (LARGE_LIBRARY, True)):
        chosen = [at for at, entry in enumerate(entries) if (entry.repository == LARGE_LIBRARY) == is_apart]
        times = {name: sorted(each[at].seconds * 1e3 for at in chosen) for name, each in runs.items()}
        for name, taken in times.items() if chosen else ():
            floor, median, p99 = statistics.median(times["pip floor"]), statistics.median(taken), percentile_99(taken)
            cells = f"{median:.1f} | {median / floor:.2f} | {p99:.0f} | {p99 / floor:.1f} | {taken[-1]:.0f}"
            print(f"| {label} | {name} | {cells} |")
    print("\nSlowest:")
    for run, entry in sorted(zip(runs["pip"], entries), reverse=True)[:5]:
        print(f"{run.seconds * 1e3:.0f} ms  {entry.repository}: {entry.command}")


def percentile_99(values):
    return sorted(values)[int(len(values) * 0.99)]


def single_paths(home):
    return {
        "another tool": Job(b'{"tool_name": "Read", "tool_input": {"file_path": "a"}}'),
        "ordinary command": call("git status --short | head -20"),
        "mention": call("grep -rn gcloud docs | head"),
        "refusal": call(CALL),
        "consent among 1,000 files": call(CALL, TAMA_SESSION_CONTROL_ROOT=str(crowded_folder(home))),
        "script": call("./scripts/check.sh"),
        "Makefile": call("make test", ROOT / "tests/cases/wider/project"),
        "Python program": call("python3 tools/deploy.py", ROOT / "tests/cases/languages/project"),
        "10 KB command": call(shaped("lines", 10_000) + "echo gcloud"),
        "100 KB command": call(shaped("lines", 100_000) + "echo gcloud"),
        "check": Job(arguments=("check", CALL)),
        "grant": Job(arguments=("grant", "once", "--session", "s-2")),
        "status": Job(arguments=("status",)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", help='JSON lines with the key "command" (default: the cases)')
    parser.add_argument("--sample", type=int, default=500, help="how many commands to draw (default: 500)")
    parser.add_argument("--shapes", action="store_true", help="time each shape of large command instead")
    parser.add_argument("--projects", nargs=2, metavar=("TSV", "CLONES"), help="judge and time entry points instead")
    options = parser.parse_args()
    commands = load_commands(options.corpus) if options.corpus else [case.command for case in load_cases()]
    commands = random.Random(1).sample(commands, min(options.sample, len(commands)))
    with tempfile.TemporaryDirectory() as name:
        folder, home = Path(name), Path(name, "home")
        ours = install_ours(folder)
        everyone = {**ours, **install_others(folder, home)}
        if options.projects:
            entries = list(load_entry_points(*options.projects, into=folder / "checkouts"))
            contenders = {name: argv for name, argv in everyone.items() if not name.startswith("uv")}
            runs = runs_of(contenders, [call(entry.command, entry.folder) for entry in entries], home)
            report_verdicts(entries, runs)
            report_entry_times(entries, runs)
            return
        Hook(ours["pip"], home).says("install", "claude-code")
        print(
            "| Path | Contender | Median ms | Median ÷ floor | Mean ÷ floor | p99 ms | Peak MiB |\n" + "|---" * 7 + "|"
        )
        if options.shapes:
            for shape, size in ((shape, size) for shape in SHAPES for size in (10, 100)):
                jobs = [call(shaped(shape, size * 1000) + "echo gcloud")] * 3
                report(f"{shape}, {size} KB", {name: ours[name] for name in ("pip floor", "pip")}, jobs, home)
            return
        report("real commands", everyone, [call(command) for command in commands], home)
        report("the same, all parsed", everyone, [call(f"{command}\necho gcloud") for command in commands], home)
        for label, job in single_paths(home).items():
            report(label, ours, [job] * 40, home)


if __name__ == "__main__":
    main()
