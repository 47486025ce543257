"""The thread pool behind `parallel`, in LLVM IR over pthreads.

A job is cut into pieces, and each worker gets a contiguous share of them, the same one from call to call. A share is
one word: its first piece, its end, and the job's number of workers. The owner claims pieces from the front, and others
from the back, by swapping that word. A thread reads the job only after a claim, and the job can't end before the claim
is counted as done: so nobody waits for a thread that is late, and a late thread never sees half of a job.

A framework's idle OpenMP threads spin for milliseconds on the cores that ours would need. So the pool can borrow that
team, whose members then take the shares in place of the helpers.
"""

from __future__ import annotations

from enum import IntEnum

from akg.backends.cpu.abi import CallField
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime.words import (
    define_global,
    is_null,
    null,
    observe,
    publish,
    read,
    read_pointer,
    replace,
    update,
    word,
    write,
)
from akg.dsl.ir.types import Type

PARALLEL = "akgrt_parallel"
FORGET = "akgrt_forget_threads"  # for the child of a fork, which has none of them
BORROW = "akgrt_borrow_team"  # takes the addresses of TEAM_FUNCTIONS in a record, or null to give the team back
POLL = "pool.poll"  # the user of the pool defines it: it takes a call, and may mark that as interrupted
TEAM_FUNCTIONS = ("GOMP_parallel", "omp_get_thread_num")
MAX_WORKERS = 512
IMPORTS = (
    *("clock_gettime", "sched_yield", "pthread_atfork", "pthread_create", "pthread_detach"),
    *("pthread_mutex_init", "pthread_mutex_lock", "pthread_mutex_trylock", "pthread_mutex_unlock"),
    *("pthread_cond_init", "pthread_cond_signal", "pthread_cond_wait"),
)

_PIECES_IN_SHARE = 32
_SPIN_NANOSECONDS = 300_000  # several times what it costs to wake a thread
_SPINS_BETWEEN_YIELDS = 512
_FIELD = 16  # bits for each part of a share
_MASK = (1 << _FIELD) - 1


class _Pool(IntEnum):
    """Words that different threads write lie in different cache lines."""

    BUSY = 0
    HELPERS = 1  # threads started; the caller is worker 0
    WATCHES_FORKS = 2
    TEAM = 3
    TASK = 16
    CLOSURE = 17
    PIECE = 18  # the length of a piece
    LONGER = 19  # how many of the first pieces are one longer
    DONE = 32
    WORDS = 48


class _Worker(IntEnum):
    SHARE = 0
    ASLEEP = 1
    TEAM_SHARE = 2  # apart, so that no helper joins a job of the team
    MUTEX = 16
    CONDITION = 24
    WORDS = 32


class _TeamJob(IntEnum):
    THREAD_NUMBER = 0  # the function that gives it
    WORKERS = 1
    PIECES = 2
    CALL = 3


def emit_pool(unit: Unit, watch_forks: bool) -> None:
    """Defines PARALLEL, FORGET and BORROW. Unless the pool watches for forks, its user calls FORGET after one."""
    _emit_forget(unit)
    _emit_work(unit)
    _emit_helper(unit)
    _emit_team(unit)
    _emit_start(unit, watch_forks)
    _emit_parallel(unit)


def _emit_parallel(unit: Unit) -> None:
    function = Function(unit, PARALLEL, "void", [POINTER, POINTER, POINTER, Type.I64], linkage="")
    call, task, closure, count = function.parameters
    pool, zero = _pool(function), count.like(0)
    with function.when(count.equals(0)):
        function.run(POLL, call)
        function.leave()
    wanted = function.intrinsic("smin", read(call, CallField.WORKERS), count)
    alone = Variable(wanted < 2)
    with function.when(~alone.get()):
        alone.set(update(word(pool, _Pool.BUSY), "xchg", 1).differs(0))
    with function.when(alone.get()):
        with function.when(count > 0):
            function.run(task, closure, zero, count, zero)
        function.leave()

    team = observe(word(pool, _Pool.TEAM)).convert("inttoptr", POINTER)
    with function.when(is_null(team) & (read(pool, _Pool.HELPERS) + 1 < wanted), rare=True):
        function.run("pool.start", function.intrinsic("smin", wanted, MAX_WORKERS))
    workers = function.intrinsic("smin", wanted, is_null(team).choose(read(pool, _Pool.HELPERS) + 1, MAX_WORKERS))
    pieces = function.intrinsic("smin", count, workers * _PIECES_IN_SHARE)
    length = count / pieces
    write(pool, _Pool.TASK, task)
    write(pool, _Pool.CLOSURE, closure)
    write(pool, _Pool.PIECE, length)
    write(pool, _Pool.LONGER, count - length * pieces)
    publish(word(pool, _Pool.DONE), 0)
    slot = is_null(team).choose(zero + int(_Worker.SHARE), int(_Worker.TEAM_SHARE))
    with function.loop(0, workers) as number:
        first, end = number * pieces / workers, (number + 1) * pieces / workers
        publish(word(_worker(number), slot), first | end << _FIELD | workers << 2 * _FIELD)
    with function.when(~is_null(team)):
        job, default = function.allocate(f"[{len(_TeamJob)} x i64]"), function.constant(0, Type.I32)
        for field, value in zip(_TeamJob, (read(team, 1), workers, pieces, call), strict=True):
            write(job, field, value)
        function.run(read_pointer(team, 0), unit.functions["pool.member"].address, job, default, default)
        publish(word(pool, _Pool.BUSY), 0)
        function.leave()
    function.do("fence seq_cst")  # a helper either sees its share, or is seen to be asleep
    with function.loop(1, workers) as number:
        _wake(_worker(number))

    mine = function.call("pool.work", Type.I64, 1, zero, workers, slot)
    _await_others(call, pieces - mine)
    publish(word(pool, _Pool.BUSY), 0)
    function.leave()


def _await_others(call: LlvmValue, pieces: LlvmValue) -> None:
    """The caller polls while it waits, since no other thread can notice an interruption."""
    function, spins = call.function, Variable(pieces.like(0))
    done = word(_pool(function), _Pool.DONE)
    with function.repeat(lambda: observe(done) < pieces), function.when(_spin(spins), rare=True):
        function.run(POLL, call)
        function.call("sched_yield", Type.I32, 1)


def _emit_work(unit: Unit) -> None:
    """Runs what is left of a worker's own share, then of the others'. Returns the number of pieces."""
    function = Function(unit, "pool.work", "i64", [Type.I64] * 3)
    me, workers, slot = function.parameters
    pool, finished = _pool(function), Variable(me.like(0))
    with function.loop(0, workers) as distance:
        owner = (me + distance < workers).choose(me + distance, me + distance - workers)
        place, own = word(_worker(owner), slot), distance.equals(0)
        share = Variable(observe(place))
        with function.repeat(lambda: _is_open(share.get(), me)):
            first, end = share.get() & _MASK, share.get() >> _FIELD & _MASK
            taken = (end - first + 3) >> 2  # ever less, so that all finish together
            with function.when(replace(place, share.get(), share.get() + own.choose(taken, -taken << _FIELD))):
                start = own.choose(first, end - taken)
                begin, stop = (
                    piece * read(pool, _Pool.PIECE) + function.intrinsic("smin", piece, read(pool, _Pool.LONGER))
                    for piece in (start, start + taken)
                )
                function.run(read_pointer(pool, _Pool.TASK), read_pointer(pool, _Pool.CLOSURE), begin, stop, me)
                finished.set(finished.get() + taken)
            share.set(observe(place))
    function.leave(finished.get())


def _emit_helper(unit: Unit) -> None:
    """A thread's whole life: it works when it has a share, and sleeps when it has had none for a while."""
    function = Function(unit, "pool.helper", "ptr", [POINTER])
    me = function.parameters[0].convert("ptrtoint", Type.I64)
    worker, spins, idle_since = _worker(me), Variable(me.like(0)), Variable(me.like(0))
    with function.repeat(lambda: function.constant(True, Type.BOOL)):
        share = observe(word(worker, _Worker.SHARE))
        with function.when(_is_open(share, me)):
            finished = function.call("pool.work", Type.I64, 1, me, share >> 2 * _FIELD, me.like(_Worker.SHARE))
            update(word(_pool(function), _Pool.DONE), "add", finished)
            spins.set(me.like(0))
        with function.when(_spin(spins), rare=True):
            now = nanoseconds(function)
            idle_since.set(spins.get().equals(_SPINS_BETWEEN_YIELDS).choose(now, idle_since.get()))
            function.call("sched_yield", Type.I32, 1)
            with function.when((now - idle_since.get()).bits_as(Type.U64) > _SPIN_NANOSECONDS):
                _sleep(worker, me)
                spins.set(me.like(0))
    function.leave(null(function))


def _emit_team(unit: Unit) -> None:
    function = Function(unit, BORROW, "void", [Type.I64], linkage="")
    publish(word(_pool(function), _Pool.TEAM), function.parameters[0])
    function.leave()

    function = Function(unit, "pool.member", "void", [POINTER])
    [job] = function.parameters
    me = function.call(read_pointer(job, _TeamJob.THREAD_NUMBER), Type.I32, 1).resize(Type.I64)
    workers = read(job, _TeamJob.WORKERS)
    with function.when(me < workers):
        finished = function.call("pool.work", Type.I64, 1, me, workers, me.like(_Worker.TEAM_SHARE))
        with function.when(me.equals(0)):
            _await_others(read_pointer(job, _TeamJob.CALL), read(job, _TeamJob.PIECES) - finished)
            function.leave()
        update(word(_pool(function), _Pool.DONE), "add", finished)
    function.leave()


def _emit_start(unit: Unit, watch_forks: bool) -> None:
    """Starts helpers until there are this many workers, or the system refuses."""
    function = Function(unit, "pool.start", "void", [Type.I64])
    pool, nothing, thread = _pool(function), null(function), function.allocate("ptr")
    if watch_forks:
        with function.when(update(word(pool, _Pool.WATCHES_FORKS), "xchg", 1).equals(0)):
            _system("pthread_atfork", nothing, nothing, unit.functions[FORGET].address)
    with function.loop(read(pool, _Pool.HELPERS) + 1, function.parameters[0]) as number:
        _system("pthread_mutex_init", word(_worker(number), _Worker.MUTEX), nothing)
        _system("pthread_cond_init", word(_worker(number), _Worker.CONDITION), nothing)
        helper, argument = unit.functions["pool.helper"].address, number.convert("inttoptr", POINTER)
        with function.when(_system("pthread_create", thread, nothing, helper, argument).differs(0)):
            function.leave()
        _system("pthread_detach", thread.load(POINTER))
        write(pool, _Pool.HELPERS, number)
    function.leave()


def _emit_forget(unit: Unit) -> None:
    function = Function(unit, FORGET, "void", [], linkage="")
    pool = _pool(function)
    with function.loop(0, read(pool, _Pool.HELPERS) + 1) as number:
        write(_worker(number), _Worker.SHARE, 0)
        write(_worker(number), _Worker.ASLEEP, 0)
    write(pool, _Pool.HELPERS, 0)
    write(pool, _Pool.TEAM, 0)
    write(pool, _Pool.BUSY, 0)
    function.leave()


def _sleep(worker: LlvmValue, me: LlvmValue) -> None:
    mutex, asleep = word(worker, _Worker.MUTEX), word(worker, _Worker.ASLEEP)
    _system("pthread_mutex_lock", mutex)
    update(asleep, "xchg", 1)
    with worker.function.when(~_is_open(observe(word(worker, _Worker.SHARE)), me)):
        _system("pthread_cond_wait", word(worker, _Worker.CONDITION), mutex)
    publish(asleep, 0)
    _system("pthread_mutex_unlock", mutex)


def _wake(worker: LlvmValue) -> None:
    mutex, asleep = word(worker, _Worker.MUTEX), word(worker, _Worker.ASLEEP)
    # A helper that holds the mutex is falling asleep or waking. It misses this job rather than delay it.
    with worker.function.when(observe(asleep).differs(0)):
        locked = _system("pthread_mutex_trylock", mutex).equals(0)
        with worker.function.when(locked):
            publish(asleep, 0)
            _system("pthread_mutex_unlock", mutex)
        _system("pthread_cond_signal", word(worker, _Worker.CONDITION))


def _is_open(share: LlvmValue, me: LlvmValue) -> LlvmValue:
    return ((share & _MASK) < (share >> _FIELD & _MASK)) & (me < share >> 2 * _FIELD)


def _spin(spins: Variable) -> LlvmValue:
    """Waits a moment, and says whether it is time to let another thread have the core."""
    count = spins.get() + 1
    spins.set(count)
    function = count.function
    if "neon" in function.unit.features:
        function.run("llvm.aarch64.isb", function.constant(15, Type.I32))
    else:
        function.run("llvm.x86.sse2.pause")
    return (count & _SPINS_BETWEEN_YIELDS - 1).equals(0)


def nanoseconds(function: Function) -> LlvmValue:
    """By the wall clock, the only one whose number is the same on every system."""
    time = function.allocate("[2 x i64]")
    _system("clock_gettime", function.constant(0, Type.I32), time)
    return read(time, 0) * 1_000_000_000 + read(time, 1)


def _system(name: str, first: LlvmValue, *rest: LlvmValue) -> LlvmValue:
    return first.function.call(name, Type.I32, 1, first, *rest)


def _pool(function: Function) -> LlvmValue:
    return define_global(function, "pool", 8 * _Pool.WORDS)


def _worker(number: LlvmValue) -> LlvmValue:
    workers = define_global(number.function, "pool.workers", 8 * _Worker.WORDS * MAX_WORKERS)
    return word(workers, number * int(_Worker.WORDS))
