"""Why a step cannot leave eager torch."""


class NotRecordable(Exception):
    """The step does something that a list of operators cannot express."""


class NotRepeatable(NotRecordable):
    """The step depends on something outside its tensors, which a record would freeze."""


class CompileError(Exception):
    """One backend could not build the step, or built it wrong. Another may do better."""
