# Balanced network of leaky integrate-and-fire neurons with conductance synapses and adaptation.
import numpy as np

np.random.seed(1)

N_E, N_I = 640, 160
N = N_E + N_I
dt = 0.1  # ms
T = 5000.0

p = {
    "tau_m": 20.0, "E_L": -60.0, "V_th": -50.0, "V_reset": -60.0, "t_ref": 5.0,
    "E_exc": 0.0, "E_inh": -80.0, "tau_exc": 5.0, "tau_inh": 10.0, "tau_w": 120.0, "b": 0.25,
}

W = (np.random.rand(N, N) < 0.08).astype(float)
W[:N_E] *= 0.0625
W[N_E:] *= 0.75
np.fill_diagonal(W, 0)
drive = np.random.uniform(13, 19, N)

state = {
    "v": np.random.uniform(p["V_reset"], p["V_th"], N),
    "g_exc": np.zeros(N),
    "g_inh": np.zeros(N),
    "w": np.zeros(N),
    "last_spike": np.full(N, -1e9),
}
spike_times, spike_ids = [], []
lfp = np.zeros(int(T / dt))


def dv_dt(s, current):
    synaptic = s["g_exc"] * (p["E_exc"] - s["v"]) + s["g_inh"] * (p["E_inh"] - s["v"])
    return (p["E_L"] - s["v"] + synaptic - s["w"] + current) / p["tau_m"]


for step in range(len(lfp)):
    t = step * dt
    stimulus = 4.0 if (t % 1000) > 800 else 0.0

    active = t - state["last_spike"] > p["t_ref"]
    state["v"] += dt * dv_dt(state, drive + stimulus) * active
    for name, tau in [("g_exc", "tau_exc"), ("g_inh", "tau_inh"), ("w", "tau_w")]:
        state[name] *= 1 - dt / p[tau]

    fired = np.where(state["v"] >= p["V_th"])[0]
    if len(fired) > 0:
        state["v"][fired] = p["V_reset"]
        state["w"][fired] += p["b"]
        state["last_spike"][fired] = t
        state["g_exc"] += W[fired[fired < N_E]].sum(axis=0)
        state["g_inh"] += W[fired[fired >= N_E]].sum(axis=0)
        spike_times.extend([t] * len(fired))
        spike_ids.extend(fired)
    lfp[step] = state["v"][:N_E].mean()

spike_times, spike_ids = np.array(spike_times), np.array(spike_ids)
rates = np.bincount(spike_ids, minlength=N) / (T / 1000)
print("excitatory rate %.2f Hz, inhibitory rate %.2f Hz" % (rates[:N_E].mean(), rates[N_E:].mean()))

cv = []
for i in range(N):
    isi = np.diff(spike_times[spike_ids == i])
    if isi.size > 5:
        cv.append(isi.std() / isi.mean())
print("irregularity %.3f over %d neurons" % (np.mean(cv), len(cv)))

power = np.abs(np.fft.rfft(lfp - lfp.mean())) ** 2
freqs = np.fft.rfftfreq(len(lfp), dt / 1000)
band = (freqs > 5) & (freqs < 100)
print("strongest rhythm %.1f Hz" % freqs[band][power[band].argmax()])
