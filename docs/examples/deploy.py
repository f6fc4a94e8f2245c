"""Runs an exported policy with only NumPy and ONNX Runtime: python deploy.py policy.onnx"""

import json
import sys

import numpy as np
import onnxruntime


class Controller:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.period = json.loads(metadata["control_period_seconds"])
        # Observations must come through these, and actions go out through them.
        self.wrappers = json.loads(metadata.get("wrappers", "[]"))
        (width,) = json.loads(metadata["inputs"])["state"]["shape"]
        self.state = np.zeros((1, width), np.float32)

    def __call__(self, observation, reset):
        """Call once per control period, with reset=True at the first step of an episode."""
        inputs = {"obs": observation[None], "reset": np.array([reset]), "state": self.state}
        action, self.state = self.session.run(None, inputs)
        return action[0]


# On a robot, the observations come from its sensors and the actions go to its motors.
# Here the test vectors stand in for both, which also checks this machine's runtime.
controller = Controller(sys.argv[1])
vectors = np.load(sys.argv[1].removesuffix(".onnx") + ".vectors.npz")
steps = zip(vectors["obs"], vectors["reset"], vectors["action"], strict=True)
for observation, reset, expected in steps:
    np.testing.assert_allclose(controller(observation, reset), expected, rtol=1e-5, atol=1e-5)
print(f"{len(vectors['obs'])} steps match. Call it every {controller.period} s.")
for wrapper in controller.wrappers:
    print(f"The robot must apply {wrapper['target']} with {wrapper['kwargs']}.")
