"""How a compiled kernel is called.

    int64_t NAME_workspace(const int64_t *sizes, int64_t workers);
    int32_t NAME(void **tensors, const int64_t *sizes, void *workspace, struct call *call);

    struct call {
        void (*parallel)(struct call *, void (*task)(void *closure, int64_t begin, int64_t end, int64_t worker),
                         void *closure, int64_t count);
        int64_t workers;
        int64_t site, index, size;
        void *pool;
    };

`tensors` and `sizes` follow the Interface. Tensors are dense, row-major and aligned to their element. The workspace
has `NAME_workspace` bytes, aligned to `ALIGNMENT`, with any contents.

`parallel` runs `task` on ranges that together cover `range(count)` once, and returns when all are done. Ranges that
run at the same time have different values of `worker`, all below `workers`. If `workers` is 1, it gets no tasks and
may be null.

A long call polls: any of its threads may call `parallel` with a `count` of 0, within a task too. If `site` is not zero
after that, the kernel gives up. So a runtime stops a call by setting `site` to INTERRUPTED_SITE.

The caller zeroes `site`. After a failed bounds check, `site` is one more than the check's position in the Interface's
sites, `index` and `size` are what it compared, and the result is OUT_OF_BOUNDS.
"""

from enum import IntEnum

ALIGNMENT = 64
TASK_PREFIX = "task."  # of the symbol and the file of a task function that is compiled alone
INTERRUPTED_SITE = -1


class CallField(IntEnum):
    """The position of each eight-byte field of `struct call`."""

    PARALLEL = 0
    WORKERS = 1
    SITE = 2
    INDEX = 3
    SIZE = 4
    POOL = 5


class Status(IntEnum):
    DONE = 0
    OUT_OF_BOUNDS = 1
    BAD_SIZES = 2  # a size or dimension is negative, or a requirement does not hold
    NO_MEMORY = 3  # for the workspace; only the launcher returns this
    INTERRUPTED = 4  # by a signal handler's exception; only the launcher returns this, and only to Python
    # Only runtime/models.py returns these.
    UNREADABLE_WEIGHTS = 5
    DAMAGED_WEIGHTS = 6
    OTHER_BUILD = 7
    WRONG_MODEL = 8
    UNSUPPORTED_PROCESSOR = 9
