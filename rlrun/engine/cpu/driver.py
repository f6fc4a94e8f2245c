"""The source of a library: Inductor's kernels, and for each stage a loop that calls them."""

import itertools

from rlrun.engine.cpu import products
from rlrun.engine.cpu.lowering import Lowered
from rlrun.engine.cpu.schedule import NativeCall

_HEADER = "#include <torch/csrc/inductor/cpp_prefix.h>"

# `arguments` has an entry for each argument of each call. The result is null, or why it failed.
_STAGE = """
extern "C" const char* {name}(void** arguments, int64_t times) {{
    static thread_local std::string failure;
    try {{
        while (times--) {{ {calls} }}
    }} catch (const std::exception& error) {{
        return (failure = error.what()).c_str();
    }}
    return nullptr;
}}
"""

_SIDE_BY_SIDE = """
extern "C" const char* side_by_side(
        const char* (*stage)(void**, int64_t), void*** arguments, int lanes, int64_t times) {
    if (lanes == 1) return stage(arguments[0], times);
    std::atomic<const char*> failure{nullptr};
    #pragma omp parallel for num_threads(lanes)
    for (int lane = 0; lane < lanes; lane++)
        if (auto why = stage(arguments[lane], times)) failure = why;
    return failure;
}
"""


def library_source(steps: list[Lowered]) -> str:
    parts = [_HEADER, products.SOURCE, _SIDE_BY_SIDE]
    for kernels, schedule in steps:
        parts += [f"#define kernel {name}\n{code}\n#undef kernel" for code, name in kernels.items()]
        parts += [
            _STAGE.format(name=schedule.function_name(number), calls=_statements(stage))
            for number, stage in enumerate(schedule.stages)
            if isinstance(stage, list)
        ]
    return "\n".join(parts)


def _statements(calls: list[NativeCall]) -> str:
    addresses = (f"arguments[{position}]" for position in itertools.count())
    return "\n".join(code.format(*itertools.islice(addresses, len(views))) for code, views in calls)
