"""Recover a hidden Markov chain from noisy readings, then ask the fitted chain about its long run."""

from pathlib import Path

import numpy as np

import stanchion as st

truth = st.MarkovChain([[0.9, 0.1], [0.2, 0.8]], states=["idle", "busy"])
was_busy = np.asarray(truth.simulate(300, start="idle", seed=1)) == "busy"
reading = np.random.default_rng(1).normal(3.0 * was_busy, 1.0)

model = st.Model(Path(__file__).with_name("hidden_markov.stan"), engine="embedded")
states = {"coords": {"state": ["idle", "busy"]}, "dims": {"stay": "state", "level": "state"}}
fit = model.sample({"reading": reading}, seed=1, **states)
print("The truth: stay 0.9 and 0.8, levels 0 and 3, noise 1.")
print(fit.summary(["stay", "level", "noise"]))
print(fit.diagnose())

seems_busy = fit["busy"].mean(axis=(0, 1)) > 0.5
print(f"\nThe filter names the hidden state rightly at {(seems_busy == was_busy).mean():.0%} of the steps.")

idle, busy = fit["stay"].mean(axis=(0, 1))
fitted = st.MarkovChain([[idle, 1 - idle], [1 - busy, busy]], states=["idle", "busy"])
print(f"In the long run it is busy {fitted.stationary['busy']:.0%} of the time; truly {truth.stationary['busy']:.0%}.")

fit.plot.trace().savefig("hidden-markov.png")
print("Wrote hidden-markov.png: the traces and densities of the parameters.")
