"""Carries out one order."""

from pathlib import Path

from kernelbot.builds.progress import Progress
from kernelbot.model.errors import message_of
from kernelbot.pipeline import baseline
from kernelbot.pipeline.compare import compare
from kernelbot.pipeline.measuring.bench import BaseWanted
from kernelbot.pipeline.sandbox import protocol
from kernelbot.pipeline.sandbox.protocol import Compare, Order, Reply, Store, Supply


def answer(folder: Path, progress: Progress) -> None:
    try:
        reply = _carry_out(protocol.read_order(folder), progress)
    except BaseWanted as wanted:
        reply = Reply(want=wanted.want)
    except Exception as error:
        reply = Reply(error=message_of(error))
    protocol.write(folder / protocol.REPLY_FILE, reply)


def _carry_out(order: Order, progress: Progress) -> Reply:
    match order:
        case Compare(request, handover, confined):
            return Reply(result=compare(request, progress, protocol.handover_in(handover, confined=confined)))
        case Supply(request, handover, want):
            baseline.supply(request, want, progress, protocol.handover_in(handover))
            return Reply()
        case Store(request, promote):
            return Reply(snapshot=baseline.store(request, progress, promote=promote))
