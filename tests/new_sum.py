"""A sum that the product does not have: the total reward per level of a column."""

import re

from known import ROOT

# The class is the one in the documentation, so that what is tested is what readers are shown.
(SOURCE,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
exec(SOURCE)
