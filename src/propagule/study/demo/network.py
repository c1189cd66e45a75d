"""For the network examples: an invented orchard, and trap records simulated from it."""

from __future__ import annotations

from propagule.network import sample_cases
from propagule.network.authoring import from_toml
from propagule.study.demo.world import Files

NETWORK, RECORDS = "simulated_orchard.toml", "simulated_orchard_records.csv"
ORCHARD = """\
title = "An invented orchard"
comment = "Every number here is made up, to show how Propagule works."

[nodes.Rain]
title = "Rain last month (mm)"
states = ["dry", "wet"]
intervals = [0, 50, inf]
table = [0.6, 0.4]

[nodes.Hygiene]
title = "Fallen fruit"
states = ["cleared", "left"]
table = [0.7, 0.3]

[nodes.Fly]
title = "Fruit flies"
states = ["none", "few", "many"]
parents = ["Rain", "Hygiene"]
score.outcome = "many"
score.sigma = 0.3
score.by_state.Rain = { dry = 0, wet = 2 }
score.by_state.Hygiene = { cleared = 0, left = 3 }

[nodes.Trap]
states = ["empty", "catch"]
parents = ["Fly"]
table.none = [0.98, 0.02]
table.few = [0.6, 0.4]
table.many = [0.1, 0.9]

[nodes.Spray]
kind = "decision"
states = ["no", "yes"]
parents = ["Trap"]

[nodes.Profit]
kind = "utility"
parents = ["Spray", "Fly"]
table.no = { none = 100, few = 85, many = 20 }
table.yes = { none = 80, few = 78, many = 70 }
"""


def inputs() -> Files:
    cases = sample_cases(from_toml(ORCHARD), 1000, evidence={"Spray": "no"}, missing=0.05)
    return {NETWORK: ORCHARD, RECORDS: cases.drop("Spray", "Profit")}
