/* The helper: a copy of this process, made at a hot place, that compiles while the program goes on.
 *
 * It is cloned and not forked, so no fork handler runs on either side, the program gets no SIGCHLD,
 * and `wait` does not know of it. It keeps no file open, takes no signal, collects no garbage, and
 * dies with the program. A lock that another thread held at that moment stays locked there, so it may
 * hang; that costs only speed. */
#include "hook.h"

#if !defined(__linux__)
PyObject *start_helper(PyObject *module, PyObject *function) { Py_RETURN_NONE; }
PyObject *send_to_program(PyObject *module, PyObject *data) { Py_RETURN_NONE; }
PyObject *look_at_helper(PyObject *module, PyObject *unused) { Py_RETURN_NONE; }
PyObject *end_helper(PyObject *module, PyObject *unused) { Py_RETURN_NONE; }
int helper_letters(void) { return -1; }
#else
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { MOST_BYTES = 64 << 20, STACK_SIZE = 64 << 20, MOST_DYING = 8 };
enum { PATIENCE = 50000000 }; /* nanoseconds to wait for one to close its files, or to be gone */

typedef struct { atomic_int has_let_go; atomic_size_t length; char bytes[]; } Mailbox;

static Mailbox *mailbox; /* shared with the helper */
static size_t taken;     /* of its bytes */
static pid_t helper, dying[MOST_DYING];
static int dying_count;
static atomic_int *letters, is_at_work; /* the count of all that helpers have sent, which stays mapped */

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL); }

/* In the helper */

static void close_all_files(void) {
#if defined(SYS_close_range)
    if (!syscall(SYS_close_range, 0, ~0U, 0)) return;
#endif
    for (long file = Py_MIN(sysconf(_SC_OPEN_MAX), 1 << 16); file--;) close(file);
}

static void step_aside(void) {
    int file = open("/proc/self/oom_score_adj", O_WRONLY); /* it is the one to go if memory runs out */
    if (file >= 0 && write(file, "1000", 4)) close(file);
    prctl(PR_SET_NAME, "pijit helper"), prctl(PR_SET_DUMPABLE, 0);
}

/* Only the main thread runs signal handlers and pending calls, so this is another. */
static void *work(void *function) {
    PyEval_RestoreThread(new_own_thread());
    set_thread_apart();
    _exit(!PyObject_CallNoArgs(function));
}

/* The signal comes when the thread that made the helper ends, which need not be the program's last. */
static void await_end_of(pid_t program) {
    sigset_t hang_up;
    sigemptyset(&hang_up), sigaddset(&hang_up, SIGHUP);
    while (getppid() == program) sigwaitinfo(&hang_up, NULL);
}

static _Noreturn void become_helper(PyObject *function, pid_t program, pid_t maker) {
    if (prctl(PR_SET_PDEATHSIG, maker == program ? SIGKILL : SIGHUP)) _exit(1);
    close_all_files();
    mailbox->has_let_go = 1;
    for (int file = 0; file < 3; file++) open("/dev/null", O_RDWR);
    step_aside();
    forget_gil_waiters();
    PyGC_Disable();
    PyEval_SaveThread();
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (!pthread_create(&thread, &attributes, work, function)) await_end_of(program);
    _exit(1);
}

PyObject *send_to_program(PyObject *module, PyObject *data) {
    char *bytes;
    Py_ssize_t count;
    if (PyBytes_AsStringAndSize(data, &bytes, &count) < 0) return NULL;
    if (!mailbox || sizeof *mailbox + mailbox->length + count > MOST_BYTES) return PyErr_NoMemory();
    memcpy(mailbox->bytes + mailbox->length, bytes, count);
    mailbox->length += count;
    *letters += 1;
    Py_RETURN_NONE;
}

/* In the program */

static int is_gone(pid_t process) { return waitpid(process, NULL, WNOHANG | __WCLONE) != 0; }

static void reap(void) {
    for (int i = dying_count; i--;)
        if (is_gone(dying[i])) dying[i] = dying[--dying_count];
}

static void forget(void) {
    if (mailbox) munmap(mailbox, MOST_BYTES);
    mailbox = NULL, helper = is_at_work = 0;
}

static void dismiss(void) {
    if (helper) kill(dying[dying_count++] = helper, SIGKILL);
    forget(), reap();
}

static void at_exit(void) {
    dismiss();
    for (long long start = now(); dying_count && now() - start < PATIENCE; reap()) pause_briefly();
}

static void after_fork(void) {
    if (letters) munmap(letters, sizeof *letters);
    forget(), letters = NULL, dying_count = 0;
}

static void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* It changes with each message, and is -1 while there is no helper. This needs no GIL. */
int helper_letters(void) { return is_at_work ? *letters : -1; }

/* It calls a function and ends. Gives its process group, or None if there can be none. */
PyObject *start_helper(PyObject *module, PyObject *function) {
    static int has_registered;
    if (!has_registered++) Py_AtExit(at_exit), pthread_atfork(NULL, NULL, after_fork);
    dismiss();
    if (!knows_gil() || dying_count == MOST_DYING) Py_RETURN_NONE;
    if (!letters && !(letters = shared_memory(sizeof *letters))) Py_RETURN_NONE;
    if (!(mailbox = shared_memory(MOST_BYTES))) Py_RETURN_NONE;
    taken = 0, is_at_work = 1;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t program = getpid(), maker = syscall(SYS_gettid), made = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!made) become_helper(function, program, maker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (made < 0) return forget(), Py_NewRef(Py_None);
    setpgid(helper = made, 0);
    for (long long start = now(); !mailbox->has_let_go && now() - start < PATIENCE;) pause_briefly();
    return PyLong_FromLong(made);
}

/* Gives what it has sent since the last look, and the seconds of processor time that it has had, or
 * None for those once it has ended. Gives None if there is no helper. */
PyObject *look_at_helper(PyObject *module, PyObject *unused) {
    reap();
    if (!mailbox) Py_RETURN_NONE;
    if (helper && is_gone(helper)) helper = 0;
    clockid_t clock;
    struct timespec used = {0};
    if (helper && !clock_getcpuclockid(helper, &clock)) clock_gettime(clock, &used);
    PyObject *seconds = helper ? PyFloat_FromDouble(used.tv_sec + 1e-9 * used.tv_nsec) : Py_NewRef(Py_None);
    size_t start = taken;
    taken = mailbox->length;
    return Py_BuildValue("y#N", mailbox->bytes + start, (Py_ssize_t)(taken - start), seconds);
}

PyObject *end_helper(PyObject *module, PyObject *unused) { return dismiss(), Py_NewRef(Py_None); }
#endif
