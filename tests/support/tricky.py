"""Overrides that name the environments and wrappers of `tricky_envs`."""


def tricky(name, workers=0, **kwargs):
    given = "".join(f" +env.kwargs.{key}={value}" for key, value in kwargs.items())
    return f"env=gym env.id=tricky_envs:{name}-v0 env.workers={workers}{given}"


def wrapped(*names, key="wrappers"):
    """`.Name` is Gymnasium's, and `Name(a:1)` has arguments."""
    entries = []
    for name, _, kwargs in (each.rstrip(")").partition("(") for each in names):
        target = f"gymnasium.wrappers{name}" if name[0] == "." else f"tricky_envs.{name}"
        entries.append(f"{{target:{target},kwargs:{{{kwargs}}}}}" if kwargs else target)
    return f"env.{key}=[{','.join(entries)}]"
