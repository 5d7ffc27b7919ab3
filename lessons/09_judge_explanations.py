# %% [markdown]
# # 09 · Judge explanations, blind
#
# **You will** be a judge in the study of Strout, Zhang and Mooney (2019), pool the votes of a class, and see what the
# result can and cannot show.
# **You need** lesson 08. **It takes** 35 minutes, one of them for training.
# The exercises add 12.
#
# ## The question
# RA-CNN's sentences agree with the annotators' more often than AT-CNN's do. But it was trained to, and a sentence that
# nobody marked may still be a good reason. The direct test is to ask readers who do not know which model is which.
#
# ## Make the study
# **In a class**, your instructor has done this: put their `study.json` beside this notebook (on Colab, into the *Files*
# pane) before you run the cell. **Alone**, you make a small one of 12 reviews.

# %%
from pathlib import Path

import xilkit as xk

folder = Path("." if Path("study.json").exists() else "my-study")
if not (folder / "study.json").exists():
    reviews = xk.datasets.movie_reviews()
    runs = {
        "RA-CNN": xk.train(xk.models.ra_cnn(reviews), reviews, xk.obtain.oracle(reviews), xk.revise.Rationales()),
        "AT-CNN": xk.train(xk.models.at_cnn(reviews), reviews),
    }
    xk.study.make(runs, reviews, folder, items=12)
assert "CNN" not in (folder / "study.json").read_text(encoding="utf-8")
print("This is a study of your own, and not your class's." if folder.name else "This is the study that you were given.")

# %% [markdown]
# Four things keep it fair.
#
# - Only reviews that **both models got right** are used, so you judge the reasons and not the answer.
# - The **sides are shuffled**, and your file does not name them. That is in `key.json`, so do not look there.
# - You may answer **equal**, so that you never have to guess.
# - A few **gold questions** have a known answer. A judge who misses one is dropped.
#
# ## Judge
# **Predict** first: in what share of reviews will you prefer RA-CNN? Then choose, each time, the copy whose highlights
# better support the label. Your votes are saved as you go. In a class, press *Download* and hand the file in.

# %%
xk.Judge(folder / "study.json")

# %% [markdown]
# ## Count
# An item is decided when two judges agree, so your votes alone decide nothing: send `study.json` to two friends, and put
# their files into `my-study/votes`. An instructor runs `xilkit study tally study FOLDER`, which prints the same as this.

# %%
xk.study.tally(folder) if (folder / "key.json").exists() else "Your instructor has the key, and does the count."

# %% [markdown]
# ## What a full study looks like
# No people are at hand, so these judges are **simulated**, on a made-up study of the paper's size. They cannot read.
# They show only how the counting behaves.
#
# **Predict:** three judges toss a die for first, second or equal. How many of 166 items do they "decide"?

# %%
import tempfile

from xilkit.study import Pair

pairs = [Pair((f"Made-up text {number}.", "One.", "Two."), "positive", (1,), (2,)) for number in range(166)]
gold = [Pair(("A made-up gold question.", "Right.", "Wrong."), "positive", (1,), (2,))]


def simulated(prefer, seed=0):
    with tempfile.TemporaryDirectory() as scratch:
        xk.study.write_study(scratch, ("first", "second"), pairs, gold, per_judge=166)
        xk.study.simulate(scratch, prefer=prefer, careless=1, seed=seed)
        return xk.study.tally(scratch)


dice = simulated(prefer=(1, 1, 1))
assert 110 < sum(dice.counts.values()) < 150
dice

# %% [markdown]
# On average, seven in nine. A majority is cheap, so it proves nothing alone. Look at the other lines: the **sign
# test** asks whether first and second differ by more than coins would, and the **agreement** is near 0 when judges share
# nothing.
#
# The paper's judges preferred RA-CNN in 72 reviews, AT-CNN in 34, and neither in 60.
#
# **Predict:** is that convincing? And would the same shares be, from a study of 12 reviews like yours?

# %%
from scipy.stats import binomtest

p = {"166 reviews": binomtest(72, 72 + 34).pvalue, "12 reviews": binomtest(5, 5 + 2).pvalue}
print({size: round(float(value), 4) for size, value in p.items()})
assert p["166 reviews"] < 0.001 and p["12 reviews"] > 0.2

# %% [markdown]
# ## What you learned
# - A fair comparison of explanations is blind, shuffled, and guarded by gold questions.
# - A majority needs a test and a measure of agreement beside it, and enough items.
# - In the paper, training on rationales gave explanations that people preferred about two to one.
#
# **Limits.** Judges rate how *convincing* the sentences are. A model could please them with sentences that it never used,
# and only lesson 08's deletion test would notice. The study also leaves out every review that a model got wrong, which
# is where an explanation is needed most.
