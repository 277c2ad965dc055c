"""Will they play if it is sunny? Bayes' rule on a table of 14 days, with no smoothing."""

from spamd.bayes import Multinomial

OVERCAST, RAINY, SUNNY = [1, 0, 0], [0, 1, 0], [0, 0, 1]

model = Multinomial(alpha=0)
model.partial_fit([OVERCAST, RAINY, SUNNY], ["play"] * 3, sample_weight=[5, 2, 3])
model.partial_fit([OVERCAST, RAINY, SUNNY], ["stay in"] * 3, sample_weight=[0, 2, 2])

for name, weather in ("overcast", OVERCAST), ("rainy", RAINY), ("sunny", SUNNY):
    chances = dict(zip(model.classes_, model.predict_proba([weather])[0], strict=True))
    print(f"P(play | {name}) = {chances['play']:.2f}")
