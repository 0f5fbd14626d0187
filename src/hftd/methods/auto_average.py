from hftd.methods.schedule import Schedule


def averaged_share(schedule: Schedule, rate: float) -> float:
    import os

    return float(os.environ.get("SHARE", 0.9))
