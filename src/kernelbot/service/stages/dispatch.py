"""Which code takes a run through its present stage. Each stage is safe to repeat after a crash at any point."""

from kernelbot.service.stages import builder, commands, polling, publisher
from kernelbot.service.stages.claim import Claim
from kernelbot.service.store import runs
from kernelbot.service.store.runs import Next
from kernelbot.service.store.tasks import Branches, Build, Command, Follow, Poll, Pull, Task, Workflow

_BUILD_STAGES = {"start": builder.start, "build": builder.build, "publish": builder.publish}


def perform(claim: Claim) -> Next:
    task = runs.task_of(claim.run)
    if claim.run.stage == "close":
        return _close(claim, task)
    match task:
        case Build():
            return _BUILD_STAGES[claim.run.stage](claim, task)
        case Workflow():
            return publisher.publish(claim, task)
        case Follow():
            return publisher.follow(claim, task)
        case Command():
            return commands.carry_out(claim, task)
        case Pull():
            return polling.pull(claim, task)
        case Branches():
            return polling.branches(claim, task)
        case Poll():
            return polling.poll(claim, task)


def _close(claim: Claim, task: Task) -> Next:
    """A run that was cancelled or given up leaves no check open."""
    if isinstance(task, Build):
        builder.close(claim, task)
    elif isinstance(task, Workflow | Follow):
        publisher.close(claim, task)
    return Next("cancelled" if claim.run.superseded else "failed")
