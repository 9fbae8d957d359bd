/* Runs a kernel's grid on the CPU: one block after another, and its threads as coroutines that
   take turns at each barrier. */
#include <stdlib.h>
#include <ucontext.h>

enum { MOST_THREADS = 1024, STACK_BYTES = 1 << 15 };
typedef void Thread(void *arguments);

static int tid[3], ctaid[3], ntid[3] = {1, 1, 1}, nctaid[3] = {1, 1, 1};
#define AXIS(name, axis, i) int nvvm_read_ptx_sreg_##name##_##axis(void) { return name[i]; }
#define REGISTER(name) AXIS(name, x, 0) AXIS(name, y, 1) AXIS(name, z, 2)
REGISTER(tid) REGISTER(ctaid) REGISTER(ntid) REGISTER(nctaid)

static ucontext_t scheduler, contexts[MOST_THREADS];
static char stacks[MOST_THREADS][STACK_BYTES], has_ended[MOST_THREADS];
static Thread *thread;
static void *arguments;
static int current;

void nvvm_barrier0(void) { swapcontext(&contexts[current], &scheduler); }

static void start(void) {
    thread(arguments);
    has_ended[current] = 1;
}

static void run_block(int has_barriers) {
    int count = ntid[0] * ntid[1] * ntid[2];
    for (int i = 0; i < count; i++) {
        has_ended[i] = 0;
        if (!has_barriers) continue;
        if (!contexts[i].uc_link) getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_BYTES};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], start, 0);
    }
    /* The order changes from turn to turn, so that a missing barrier shows. */
    for (int turn = 0, left = count; left; turn++)
        for (int i = 0; i < count; i++) {
            current = turn % 2 ? i : count - 1 - i;
            if (has_ended[current]) continue;
            tid[0] = current % ntid[0], tid[1] = current / ntid[0] % ntid[1];
            tid[2] = current / ntid[0] / ntid[1];
            has_barriers ? (void)swapcontext(&scheduler, &contexts[current]) : start();
            left -= has_ended[current];
        }
}

void run_grid(Thread *function, void *given, int has_barriers, int across, int down, int x, int y, int z) {
    thread = function, arguments = given;
    nctaid[0] = across, nctaid[1] = down, ntid[0] = x, ntid[1] = y, ntid[2] = z;
    for (ctaid[1] = down - 1; ctaid[1] >= 0; ctaid[1]--)
        for (ctaid[0] = across - 1; ctaid[0] >= 0; ctaid[0]--) run_block(has_barriers);
}

/* The functions of libdevice that the C library lacks. */
unsigned long umul64hi(unsigned long a, unsigned long b) { return (unsigned __int128)a * b >> 64; }
double dadd_rn(double a, double b) { return a + b; }
double dmul_rn(double a, double b) { return a * b; }
float fadd_rn(float a, float b) { return a + b; }
float fmul_rn(float a, float b) { return a * b; }
