"""Which code takes a run through its present stage. Each stage is safe to repeat after a crash at any point."""

from kernelbot.service import builder, commands, polling, publisher, runs
from kernelbot.service.runs import Next
from kernelbot.service.tasks import Branches, Build, Command, Follow, Poll, Pull, Task, Workflow
from kernelbot.service.work import Work

_BUILD_STAGES = {"start": builder.start, "build": builder.build, "publish": builder.publish}


def perform(work: Work) -> Next:
    task = runs.task_of(work.run)
    if work.run.stage == "close":
        return _close(work, task)
    match task:
        case Build():
            return _BUILD_STAGES[work.run.stage](work, task)
        case Workflow():
            return publisher.publish(work, task)
        case Follow():
            return publisher.follow(work, task)
        case Command():
            return commands.carry_out(work, task)
        case Pull():
            return polling.pull(work, task)
        case Branches():
            return polling.branches(work, task)
        case Poll():
            return polling.poll(work, task)


def _close(work: Work, task: Task) -> Next:
    """A run that was cancelled or given up leaves no check open."""
    if isinstance(task, Build):
        builder.close(work, task)
    elif isinstance(task, Workflow | Follow):
        publisher.close(work, task)
    return Next("cancelled" if work.run.superseded else "failed")
