"""The tasks on logs. A study does the one that its options call for."""

from typing import Any

from hftd.options.fit import FitOptions
from hftd.tasks.evaluate.task import EVALUATE
from hftd.tasks.fit.task import FIT
from hftd.tasks.learn.task import LEARN
from hftd.tasks.log_task import LogTask

LOG_TASKS: dict[str, LogTask[Any]] = {task.result.KIND: task for task in (FIT, EVALUATE, LEARN)}


def task_for(options: FitOptions) -> LogTask[Any]:
    if options.learning:
        return LEARN
    return EVALUATE if options.policies else FIT
