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
        self.inputs = json.loads(metadata["inputs"])
        self.actions = [name for name in json.loads(metadata["outputs"]) if name != "next_state"]
        self.state = np.zeros((1, *self.inputs.pop("state")["shape"]), np.float32)

    def __call__(self, inputs):
        """Call once per control period, with `reset` true at the first step of an episode."""
        rows = {name: np.asarray(inputs[name], x["dtype"])[None] for name, x in self.inputs.items()}
        *actions, self.state = self.session.run(None, rows | {"state": self.state})
        return {name: action[0] for name, action in zip(self.actions, actions, strict=True)}


# On a robot, the inputs come from its sensors and the actions go to its motors.
# Here the test vectors stand in for both, which also checks this machine's runtime.
controller = Controller(sys.argv[1])
vectors = dict(np.load(sys.argv[1].removesuffix(".onnx") + ".vectors.npz"))
if "first_state" in vectors:  # a policy that samples must draw the same numbers
    controller.state[0] = vectors.pop("first_state")
for step in range(len(vectors["reset"])):
    row = {name: values[step] for name, values in vectors.items()}
    for name, action in controller(row).items():
        np.testing.assert_allclose(action, row[name], rtol=1e-5, atol=1e-5)
print(f"{len(vectors['reset'])} steps match. Call it every {controller.period} s.")
for wrapper in controller.wrappers:
    print(f"The robot must apply {wrapper['target']} with {wrapper['kwargs']}.")
