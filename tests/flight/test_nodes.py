import numpy as np

from propagule.flight.hours import FLIGHT
from propagule.flight.nodes import flight_node, p_flight_in_states
from propagule.network import Network, Node, inference
from propagule.network.evidence import Evidence


def test_complete_hours_are_looked_up_as_the_engine_would_answer():
    # Flight has a parent and a child, and the zeros make hours certain, never, and impossible.
    network = Network(
        [
            Node("rain", ("dry", "wet"), table=[0.7, 0.3]),
            flight_node(np.array([[0.6, 0.4], [1, 0]]), ["rain"]),
            Node("wind", ("calm", "breeze", "gale"), (FLIGHT,), [[0, 0.5, 0.5], [0.8, 0.2, 0]]),
        ]
    )
    codes = dict(zip(("rain", "wind"), np.indices((2, 3)).reshape(2, -1), strict=True))
    found = p_flight_in_states(network, codes, 6)
    np.testing.assert_allclose(found, [1, 0.08 / 0.38, 0, np.nan, 0, 0])
    np.testing.assert_allclose(found, inference.joint(network, [FLIGHT], Evidence(6, codes)).probabilities[:, 1])
