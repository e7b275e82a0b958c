"""Heuristics as users might write them. A snapshot's `warnings` tell the unruly ones what to do."""

import multiprocessing
import os
from pathlib import Path

from preemption_planner import Plan, plan


def idle(snapshot, question):
    return Plan(question=question, status="blocked")


def perfect(snapshot, question):
    return plan(snapshot, **question.model_dump())


def unruly(snapshot, question, log=None, gate=None):
    print("thinking")
    if "raise" in snapshot.warnings:
        raise KeyError("no such pod")
    if "exit" in snapshot.warnings:
        raise SystemExit(4)
    if "die" in snapshot.warnings:
        os._exit(7)
    if "hang" in snapshot.warnings and not (gate and Path(gate).exists()):
        if log:
            Path(f"{log}.hung").write_text(str(os.getpid()))
        multiprocessing.parent_process().join()
        return None
    if log:
        with open(log, "a") as lines:
            lines.write(f"{snapshot.warnings[-1]}\n")
    return idle(snapshot, question)


def astray(snapshot, question):
    return Plan(question=question, status="preempt", placements={question.ask: "nowhere"}, victims=["nobody"])
