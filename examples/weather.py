"""Tomorrow's weather depends only on today's: forecast it, simulate it, and estimate it back."""

import stanchion as st

weather = st.MarkovChain(
    [[0.4, 0.4, 0.2], [0.3, 0.4, 0.3], [0.3, 0.5, 0.2]],
    states=["sun", "cloud", "rain"],
)
print("Two days after sun:", weather.distribution("sun", steps=2).round(3).to_dict())
print("In the long run:", weather.stationary.round(3).to_dict())
print("Days until today's weather is forgotten, to within 1%:", weather.mixing_time(0.01))
print("Mean days from one kind of weather to another:", weather.passage_times().round(2), sep="\n")
print(weather.detailed_balance())

decade = weather.simulate(3650, start="sun", seed=1)
print("Share of days in a simulated decade:", weather.time_averages(decade).round(3).to_dict())

fitted = st.MarkovChain.fit(decade[:365], prior=1, states=weather.states)
rainy = fitted.posterior(lambda chain: chain.stationary["rain"], seed=1)
low, high = rainy.quantile([0.05, 0.95])
print(f"From the first year alone, it rains on {low:.0%} to {high:.0%} of days (90% interval).")

weather.plot.diagram().savefig("weather-diagram.png")
weather.plot.convergence().savefig("weather-convergence.png")
weather.plot.time_averages(decade).savefig("weather-averages.png")
