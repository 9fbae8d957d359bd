/* The thread pool. A caller always works on its own kernel, and never waits for a sleeper. */
#include "runtime.h"
#include "thread_limits.h"
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    SPIN_NANOSECONDS = 200000,  /* how long an idle worker stays awake */
    POLITE_NANOSECONDS = 10000, /* after this it lets anything else have its core */
    LONG_NANOSECONDS = 100000,  /* work that pays for a wake-up, and for releasing the GIL */
    TOLERATED_NANOSECONDS = 8000000,
    ALONE_NANOSECONDS = 50000000,
};

/* How a thread rounds, and whether it flushes tiny numbers to zero. */
typedef uint64_t FloatMode;

#if defined(__x86_64__)
enum { ERROR_FLAGS = 0x3f };
static FloatMode float_mode(void) { return __builtin_ia32_stmxcsr() & ~ERROR_FLAGS; }
static void write_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
static FloatMode float_mode(void) {
    FloatMode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void write_float_mode(FloatMode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#include <fenv.h>
static FloatMode float_mode(void) { return fegetround(); }
static void write_float_mode(FloatMode mode) { fesetround((int)mode); }
#endif

static void set_float_mode(FloatMode mode) {
    if (float_mode() != mode) write_float_mode(mode);
}

/* Each thread starts on its own share of the tasks, so that data stays in its core's cache from
 * one kernel to the next. It then helps with the other shares. */
typedef struct { _Alignas(64) atomic_long next; long end; } Share;

static struct {
    Share shares[MAX_THREADS];
    Kernel kernel;
    Word *arguments, tasks;
    FloatMode float_mode; /* the caller's */
    atomic_long failure;
    _Alignas(64) atomic_ulong epoch; /* odd while a job is open */
    atomic_int visitors;             /* workers that may be reading the job */
    atomic_int sleepers, busy;
    atomic_int size;      /* the threads that take part, with the caller; the rest are parked */
    int started, avoided; /* the workers, and the core that they keep off, plus one */
    int cannot_grow;
    pthread_t workers[MAX_THREADS];
    Word last_finished, lost, alone_until;
    pthread_mutex_t mutex;
    pthread_cond_t wake, unpark;
} pool;

Word now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (Word)1000000000 + time.tv_nsec;
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void take_tasks(int thread) {
    for (int i = 0, size = pool.size; i < size && thread < size; i++) {
        Share *share = &pool.shares[(thread + i) % size];
        for (long task; (task = atomic_fetch_add(&share->next, 1)) < share->end;) {
            Word failure = pool.kernel(pool.arguments, task, pool.tasks);
            if (failure) atomic_store(&pool.failure, failure);
        }
    }
}

static unsigned long await_change(unsigned long seen) {
    for (Word start = now(), idle = 0; idle < SPIN_NANOSECONDS; idle = now() - start) {
        for (int i = 0; i < 32; i++, relax())
            if (pool.epoch != seen) return pool.epoch;
        if (idle > POLITE_NANOSECONDS) sched_yield();
    }
    pthread_mutex_lock(&pool.mutex);
    pool.sleepers++;
    while (pool.epoch == seen) pthread_cond_wait(&pool.wake, &pool.mutex);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.mutex);
    return pool.epoch;
}

static void park(int thread) {
    pthread_mutex_lock(&pool.mutex);
    while (thread >= pool.size) pthread_cond_wait(&pool.unpark, &pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
}

static void *work(void *argument) {
    int thread = (int)(intptr_t)argument;
    for (unsigned long seen = 0;;) {
        if (thread >= pool.size) park(thread);
        seen = await_change(seen);
        if (seen % 2 == 0) continue;
        pool.visitors++;
        if (pool.epoch == seen) set_float_mode(pool.float_mode), take_tasks(thread);
        pool.visitors--;
    }
    return NULL;
}

static void start_workers(int size) {
    sigset_t all, saved; /* signals are for Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    for (pthread_t thread; pool.started + 1 < size; pool.started++) {
        if (pthread_create(&thread, NULL, work, (void *)(intptr_t)(pool.started + 1))) {
            pool.cannot_grow = 1;
            break;
        }
        pthread_detach(pool.workers[pool.started] = thread);
        pool.avoided = 0;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

static void resize(int size) {
    if (pool.started + 1 < size && !pool.cannot_grow) start_workers(size);
    size = Py_MIN(size, pool.started + 1);
    if (size == pool.size) return;
    pthread_mutex_lock(&pool.mutex);
    pool.size = size;
    pthread_cond_broadcast(&pool.unpark);
    pthread_mutex_unlock(&pool.mutex);
}

/* With no core idle, as while BLAS's threads wait for more work, the system would wake a worker on
 * the caller's own. Those threads keep yielding, so a core that is shared with one is nearly free. */
static void keep_workers_off_this_core(void) {
#if defined(__linux__)
    int core = sched_getcpu();
    cpu_set_t others;
    if (core + 1 == pool.avoided || sched_getaffinity(0, sizeof others, &others)) return;
    pool.avoided = core + 1;
    if (CPU_COUNT(&others) < pool.size) return;
    CPU_CLR(core, &others);
    for (int i = 0; i < pool.started; i++) pthread_setaffinity_np(pool.workers[i], sizeof others, &others);
#endif
}

/* On a crowded machine a worker loses its core in the middle of a task, and the caller waits. Once
 * such waits far outweigh the time in which sharing went well, kernels run alone for a while. */
static void keep_account(Word working, Word waiting, Word time) {
    int has_stalled = waiting > Py_MAX(working, SPIN_NANOSECONDS);
    pool.lost = Py_MAX(pool.lost + (has_stalled ? waiting : -working / 2), 0);
    if (pool.lost > TOLERATED_NANOSECONDS)
        pool.alone_until = time + ALONE_NANOSECONDS, pool.lost = TOLERATED_NANOSECONDS;
    pool.last_finished = time;
}

static Word run_together(Kernel kernel, Word *arguments, Word tasks, int is_long) {
    pool.float_mode = float_mode();
    pool.kernel = kernel, pool.arguments = arguments, pool.tasks = tasks, pool.failure = 0;
    for (int i = 0, threads = pool.size; i < threads; i++) {
        atomic_store_explicit(&pool.shares[i].next, tasks * i / threads, memory_order_relaxed);
        pool.shares[i].end = tasks * (i + 1) / threads;
    }
    pool.epoch++;
    Word started = now();
    /* Short kernels pay for a wake-up only when they come in a stream. */
    if (pool.sleepers && (is_long || started - pool.last_finished < SPIN_NANOSECONDS / 2)) {
        keep_workers_off_this_core();
        pthread_mutex_lock(&pool.mutex);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.mutex);
    }
    take_tasks(0);
    pool.epoch++;
    Word ran_out = now();
    for (int spins = 0; pool.visitors; spins++) spins < 4096 ? relax() : (void)sched_yield();
    Word finished = now();
    keep_account(ran_out - started, finished - ran_out, finished);
    return pool.failure;
}

static int may_share(void) {
    return pool.alone_until <= pool.last_finished || pool.alone_until < now();
}

/* Run every task of a kernel, and return a task's non-zero result if there is one. */
Word pijit_launch(Kernel kernel, Word *arguments, Word tasks, Word nanoseconds) {
    int is_long = nanoseconds >= LONG_NANOSECONDS;
    if (tasks == 1 && !is_long) return kernel(arguments, 0, 1);
    PyThreadState *saved = is_long ? release_gil() : NULL;
    Word failure = 0;
    int size = tasks > 1 ? pool_size() : 1;
    if (size > 1 && may_share() && !atomic_exchange(&pool.busy, 1)) {
        resize(size);
        failure = run_together(kernel, arguments, tasks, is_long);
        pool.busy = 0;
    } else {
        for (Word task = 0; task < tasks && !failure; task++)
            failure = kernel(arguments, task, tasks);
    }
    if (saved) PyEval_RestoreThread(saved);
    return failure;
}

/* A forked child has none of the workers, and starts its own. */
static void empty_pool(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.mutex, NULL);
    pthread_cond_init(&pool.wake, NULL);
    pthread_cond_init(&pool.unpark, NULL);
}

void threads_init(void) {
    empty_pool();
    pthread_atfork(NULL, NULL, empty_pool);
}
