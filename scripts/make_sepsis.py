"""Write the intensive-care logs of the tutorial, by stepping icu-sepsis's own environment.

It needs the `bench` group. No real patient or hospital is in the file.
"""

import gzip
import sys
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl

ROOT = Path(__file__).parent.parent
FILE = ROOT / "src/hftd/examples/sepsis.csv.gz"
PATIENTS = 6000
SEED = 3
STRENGTHS = {"guided": 30, "misguided": -30}
SIGNIFICANT_DIGITS = 4


def stepped(environment: gymnasium.Env, generator: np.random.Generator) -> pl.DataFrame:
    expert = environment.unwrapped.expert_policy
    rows = []
    for patient in range(PATIENTS):
        state, _ = environment.reset(seed=None if patient else SEED + 1)
        for step in range(environment.spec.max_episode_steps):
            action = generator.choice(environment.action_space.n, p=expert[state])
            following, reward, ended, _, _ = environment.step(action)
            rows.append((patient, step, state, action, int(reward)))
            state = following
            if ended:
                break
    return pl.DataFrame(rows, ["patient", "step", "state", "treatment", "survived"], orient="row")


def main() -> None:
    sys.path.insert(0, str(ROOT / "benchmarks"))
    import sepsis

    generator = np.random.default_rng(SEED)
    candidates = {name: sepsis.tilted(strength) for name, strength in STRENGTHS.items()}
    log = sepsis.as_log(
        stepped(gymnasium.make(sepsis.ENVIRONMENT), generator), candidates, generator
    )
    log = log.drop("sofa").with_columns(pl.col(pl.Float64).round_sig_figs(SIGNIFICANT_DIGITS))
    FILE.write_bytes(gzip.compress(log.write_csv().encode(), mtime=0))
    untreated = np.zeros(sepsis.tables().expert.shape)
    untreated[:, 0] = 1
    policies = {"expert": sepsis.tables().expert, **candidates, "untreated": untreated}
    for name, policy in policies.items():
        print(f"{name}: {sepsis.value(policy):.4f}")


if __name__ == "__main__":
    main()
