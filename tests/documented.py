"""The solver, the estimate and the sum that `docs/architecture.md` shows how to add."""

import re

from known import ROOT

# They are taken from the page, so that what is tested is what readers are shown.
for source in re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S):
    exec(source)
